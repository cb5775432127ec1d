//! Sets of PEs that cost as much to go through as they have members.

pub(crate) struct PeerSet {
    members: Vec<u32>,
    is_member: Vec<bool>,
}

impl PeerSet {
    pub(crate) fn new(n_pes: u32) -> Self {
        Self {
            members: Vec::new(),
            is_member: vec![false; n_pes as usize],
        }
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, pe: u32) {
        if !self.is_member[pe as usize] {
            self.is_member[pe as usize] = true;
            self.members.push(pe);
        }
    }

    #[inline]
    pub(crate) fn members(&self) -> &[u32] {
        &self.members
    }

    #[inline]
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(u32) -> bool) {
        self.members.retain(|&pe| {
            self.is_member[pe as usize] = keep(pe);
            self.is_member[pe as usize]
        });
    }
}
