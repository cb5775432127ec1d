//! The methods of `Block`, in a divergent branch.

use bytemuck::{Pod, Zeroable};
use rushmem_core::{Block, Ctx, LaneMask, Matrix, Private, Strategy, Sym, SymSlice, kernel};

/// What one lane learned. A lane that took no part leaves zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Seen {
    /// `mask`
    pub mask: u64,
    /// `broadcast` of [`offer`], from the highest active lane.
    pub from_highest: u64,
    /// `fetch_incr`
    pub ticket: u32,
    /// `lane_id`
    pub lane: u8,
    /// `number_active_lanes`
    pub active: u8,
    /// `lowest_active_lane`
    pub lowest: u8,
    /// `active_logical_lane_id`
    pub logical: u8,
    /// `is_lowest_active_lane`
    pub is_lowest: u16,
    /// `broadcast_up`, when the lowest lane passes 42 and the others 1.
    pub answer: u16,
    /// `broadcast_up`, when the lowest lane passes 0 and the others 1.
    pub zero: u16,
    /// The second `fetch_incr` of `Private` on a counter of the lane's own.
    pub private_ticket: u16,
}

/// What a lane passes to `broadcast`: both halves differ between lanes.
pub fn offer(lane: u32) -> u64 {
    (u64::from(lane) + 1) * 0x0000_0101_0000_0003
}

/// A thread takes part if its lane's bit of `field` is set. `seen` has a row for each wave of each
/// workgroup and a column for each lane; `own_counters` has a zero for each thread.
#[kernel]
pub fn wave(
    shmem: Ctx,
    field: u64,
    counter: Sym<u32>,
    own_counters: SymSlice<u32>,
    seen: Matrix<Seen>,
) {
    let (thread, lanes) = (shmem.thread_index(), shmem.wave_size() as usize);
    if LaneMask(field).contains((thread % lanes) as u32) {
        let (block, private) = (Block::new(&shmem), Private::new(&shmem));
        let own_counter = own_counters.at(shmem.grid().rank());
        let first_or_1 = |first: u16| {
            if block.is_lowest_active_lane() {
                first
            } else {
                1
            }
        };
        private.fetch_incr(own_counter);
        let found = Seen {
            mask: block.mask().0,
            from_highest: block.broadcast(offer(block.lane_id()), block.mask().highest()),
            ticket: block.fetch_incr(counter),
            lane: block.lane_id() as u8,
            active: block.number_active_lanes() as u8,
            lowest: block.lowest_active_lane() as u8,
            logical: block.active_logical_lane_id() as u8,
            is_lowest: block.is_lowest_active_lane().into(),
            answer: block.broadcast_up(first_or_1(42)),
            zero: block.broadcast_up(first_or_1(0)),
            private_ticket: private.fetch_incr(own_counter) as u16,
        };
        let waves = shmem.workgroup().size().div_ceil(lanes);
        let row = seen.row(shmem.workgroup_index() * waves + thread / lanes);
        shmem.local(row).set(thread % lanes, found);
    }
}

/// Every thread takes one ticket and keeps it.
#[kernel]
pub fn tickets(shmem: Ctx, counter: Sym<u32>, tickets: SymSlice<u32>) {
    let ticket = Block::new(&shmem).fetch_incr(counter);
    shmem.local(tickets).set(shmem.grid().rank(), ticket);
}
