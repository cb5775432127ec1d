//! For each run of bytes, the accesses that a later one could race with.

use std::collections::BTreeMap;
use std::ops::Range;

/// Runs do not overlap. Each has its end, by its start.
pub(super) struct Shadow<T>(BTreeMap<usize, (usize, Vec<T>)>);

impl<T> Default for Shadow<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Clone> Shadow<T> {
    /// What is noted of `bytes`, each with the part of them that it is noted for.
    pub(super) fn within(&self, bytes: Range<usize>) -> impl Iterator<Item = (Range<usize>, &T)> {
        let runs = self.0.range(..bytes.end).rev();
        runs.take_while(move |(_, (end, _))| *end > bytes.start)
            .flat_map(move |(&start, (end, notes))| {
                let part = start.max(bytes.start)..bytes.end.min(*end);
                notes.iter().map(move |note| (part.clone(), note))
            })
    }

    /// Notes `new` for `bytes`, where only the notes that `stays` picks remain.
    pub(super) fn add(&mut self, bytes: Range<usize>, new: T, stays: impl Fn(&T) -> bool) {
        if let Some((end, notes)) = self.0.get_mut(&bytes.start)
            && *end == bytes.end
        {
            notes.retain(stays);
            return notes.push(new);
        }
        let mut next = bytes.start;
        for (start, (end, mut notes)) in self.remove(bytes.clone()) {
            notes.retain(&stays);
            if !notes.is_empty() {
                self.fill(next..start, &new);
                notes.push(new.clone());
                self.0.insert(start, (end, notes));
                next = end;
            }
        }
        self.fill(next..bytes.end, &new);
    }

    /// Keeps only the notes of `bytes` that `stays` picks.
    pub(super) fn retain(&mut self, bytes: Range<usize>, stays: impl Fn(&T) -> bool) {
        for (start, (end, mut notes)) in self.remove(bytes) {
            notes.retain(&stays);
            if !notes.is_empty() {
                self.0.insert(start, (end, notes));
            }
        }
    }

    /// Takes out the runs of `bytes`.
    fn remove(&mut self, bytes: Range<usize>) -> Vec<(usize, (usize, Vec<T>))> {
        for cut in [bytes.start, bytes.end] {
            if let Some((_, (end, notes))) = self.0.range_mut(..cut).next_back()
                && *end > cut
            {
                let rest = (std::mem::replace(end, cut), notes.clone());
                self.0.insert(cut, rest);
            }
        }
        self.0.extract_if(bytes, |_, _| true).collect()
    }

    fn fill(&mut self, gap: Range<usize>, note: &T) {
        if !gap.is_empty() {
            self.0.insert(gap.start, (gap.end, vec![note.clone()]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Shadow;

    #[test]
    fn agrees_with_a_list_for_each_byte() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut shadow, mut plain) = (Shadow::default(), vec![Vec::new(); 40]);
        for note in 0..3000_u32 {
            let start = rng.usize(..40);
            let (bytes, divisor) = (start..rng.usize(start + 1..=40), rng.u32(1..4));
            let stays = |old: &u32| !old.is_multiple_of(divisor);
            if note % 50 == 0 {
                shadow.retain(bytes.clone(), stays);
                plain[bytes]
                    .iter_mut()
                    .for_each(|notes| notes.retain(stays));
            } else {
                shadow.add(bytes.clone(), note, stays);
                for notes in &mut plain[bytes] {
                    notes.retain(stays);
                    notes.push(note);
                }
            }
            for (byte, notes) in plain.iter().enumerate() {
                let found = shadow.within(byte..byte + 1).map(|(_, note)| *note);
                assert_eq!(&Vec::from_iter(found), notes);
            }
        }
    }
}
