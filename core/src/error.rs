//! The error that backends return.

use core::fmt::{self, Display, Write};

/// Why a transport or device failed, in words for the user. Text past 400 bytes is dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackendError(heapless::String<400>);

impl BackendError {
    /// Keeps the text of `reason`.
    pub fn new(reason: impl Display) -> Self {
        let mut error = Self(heapless::String::new());
        // The only failure is running out of room.
        let _ = write!(Truncating(&mut error), "{reason}");
        error
    }
}

struct Truncating<'a>(&'a mut BackendError);

impl Write for Truncating<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| self.0.0.write_char(c))
    }
}

impl Display for BackendError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl core::error::Error for BackendError {}

#[cfg(test)]
mod tests {
    extern crate std;
    use std::string::ToString;

    #[test]
    fn long_text_is_cut_between_characters() {
        let error = super::BackendError::new("€".repeat(200));
        assert_eq!(error.to_string(), "€".repeat(133));
    }
}
