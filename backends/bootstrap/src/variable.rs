//! The environment variables that launchers set, and that people set in their place.

use std::env;
use std::fmt::Display;
use std::ops::RangeInclusive;

use rushmem_ipc::Meeting;

use crate::Error;

/// The name of a variable. Spaces around its value do not matter, and an empty one counts as none.
#[derive(Clone, Copy)]
pub(crate) struct Variable(pub(crate) &'static str);

impl Variable {
    fn raw(self) -> String {
        let value = env::var_os(self.0).unwrap_or_default();
        value.to_string_lossy().into_owned()
    }

    pub(crate) fn text(self) -> Option<String> {
        Some(self.raw().trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub(crate) fn is_set(self) -> bool {
        self.text().is_some()
    }

    pub(crate) fn number(self, range: RangeInclusive<u32>) -> Result<u32, Error> {
        let number = self.text().and_then(|text| text.parse().ok());
        number.filter(|n| range.contains(n)).ok_or_else(|| {
            let (least, most) = range.into_inner();
            self.invalid(format_args!("expected a number from {least} to {most}"))
        })
    }

    pub(crate) fn number_if_set(self, range: RangeInclusive<u32>) -> Result<Option<u32>, Error> {
        self.is_set().then(|| self.number(range)).transpose()
    }

    pub(crate) fn invalid(self, reason: impl Display) -> Error {
        Error::Variable {
            name: self.0,
            value: self.raw(),
            reason: reason.to_string(),
        }
    }
}

/// Reads this PE's number and the number of PEs.
pub(crate) fn pe_and_pes(pe: Variable, pes: Variable) -> Result<(u32, u32), Error> {
    let pes = pes.number(1..=Meeting::MOST_PES)?;
    Ok((pe.number(0..=pes - 1)?, pes))
}
