//! Collectives on teams. Those that only move data work on bytes.

use std::ptr;

use bytemuck::Pod;
use rushmem::{Reduction, Strides, Sum, SymSlice, Team};

use crate::call::{Call, rank};
use crate::failure::require_buffer;
use crate::pe::Pe;
use crate::rma::bytes_of;
use crate::strided::{extents, strides};
use crate::team::TeamHandle;

/// A collective's team, and its buffers.
#[derive(Clone, Copy)]
pub struct Collective {
    this: &'static Pe,
    team: Team,
    dest: *mut u8,
    source: *const u8,
}

impl Collective {
    /// # Safety
    /// The buffers are as long as the arguments of the method that is then called say.
    #[inline(always)]
    pub unsafe fn new<T>(this: &'static Pe, team: Team, dest: *mut T, source: *const T) -> Self {
        let (dest, source) = (dest.cast(), source.cast());
        Self {
            this,
            team,
            dest,
            source,
        }
    }

    #[inline(always)]
    fn exchange(
        self,
        (to, from): (usize, usize),
        sends: bool,
        run: impl Fn(SymSlice<u8>, SymSlice<u8>),
    ) {
        let dest = self.this.symmetric(self.dest, to);
        // SAFETY: the promise of `new`.
        unsafe {
            self.this
                .with_source(self.source, from, sends, |source| run(dest, source))
        }
    }

    fn for_all(self, each: usize) -> usize {
        each.saturating_mul(self.team.n_pes() as usize)
    }

    #[inline(never)]
    pub fn broadcast(self, bytes: usize, root: i32, includes_root: bool) {
        let (shmem, team) = (self.this.shmem(), self.team);
        let root = rank("PE_root", root, team.n_pes());
        self.exchange(
            (bytes, bytes),
            team.my_pe() == root,
            |dest, source| match includes_root {
                true => shmem.broadcast(team, dest, source, root),
                false => shmem.broadcast_to_others(team, dest, source, root),
            },
        );
    }

    #[inline(never)]
    pub fn collect(self, bytes: usize) {
        // Only the core learns the total, so it gets all the room that there is.
        let room = self.this.room_at(self.dest).max(bytes);
        self.exchange((room, bytes), true, |dest, source| {
            self.this.shmem().collect(self.team, dest, source);
        });
    }

    #[inline(never)]
    pub fn fcollect(self, bytes: usize) {
        self.exchange((self.for_all(bytes), bytes), true, |dest, source| {
            self.this.shmem().fcollect(self.team, dest, source);
        });
    }

    #[inline(never)]
    pub fn alltoall(self, bytes: usize) {
        let total = self.for_all(bytes);
        self.exchange((total, total), true, |dest, source| {
            self.this.shmem().alltoall(self.team, dest, source);
        });
    }

    #[inline(never)]
    pub fn alltoalls(self, all: Strides) {
        let count = all.count / self.team.n_pes() as usize;
        self.exchange(extents(all), true, |dest, source| {
            self.this
                .shmem()
                .alltoall_strided(self.team, dest, source, Strides { count, ..all });
        });
    }

    /// The blocks of `alltoalls` for all members together.
    #[inline]
    pub fn strides<T>(self, call: Call, distances: (isize, isize), len: usize) -> Strides {
        strides::<T>(call, distances, 1, self.for_all(len))
    }

    /// The buffers of a reduction. A source that is not symmetric is reduced in the destination.
    #[inline(always)]
    fn operands<T: Pod>(self, len: usize) -> (SymSlice<'static, T>, SymSlice<'static, T>) {
        let dest = self.this.symmetric(self.dest.cast::<T>(), len);
        let source = self.this.find(self.source.cast(), len).unwrap_or_else(|| {
            require_buffer("source", self.source, len);
            // SAFETY: the promise of `new`.
            unsafe { ptr::copy(self.source, self.dest, bytes_of::<T>(len)) };
            dest
        });
        (dest, source)
    }

    #[inline(never)]
    pub fn reduce<T: Pod>(self, len: usize, op: impl Reduction<T>) {
        let (dest, source) = self.operands(len);
        self.this.shmem().reduce(self.team, op, dest, source);
    }

    #[inline(never)]
    fn scan<T: Pod>(self, len: usize, is_inclusive: bool)
    where
        Sum: Reduction<T>,
    {
        let (shmem, (dest, source)) = (self.this.shmem(), self.operands::<T>(len));
        match is_inclusive {
            true => shmem.inclusive_scan(self.team, Sum, dest, source),
            false => shmem.exclusive_scan(self.team, Sum, dest, source),
        }
    }
}

/// Defines routines that take a team and two buffers, and return 0.
macro_rules! on_team {
    ($($name:ident($($parameter:ident: $type:ty),*) $([$($bound:tt)*])? = |$it:ident $(, $call:ident)?| $body:expr;)*) => {$(
        #[inline]
        pub unsafe fn $name<T: Pod>(
            call: Call,
            team: TeamHandle,
            dest: *mut T,
            source: *const T,
            $($parameter: $type),*
        ) -> i32 $(where $($bound)*)? {
            let this = call.enter();
            // SAFETY: the caller's promise.
            let $it = unsafe { Collective::new(this, this.teams.get(team), dest, source) };
            $(let $call = call;)?
            $body;
            0
        }
    )*};
}

on_team! {
    broadcast(len: usize, root: i32) = |it| it.broadcast(bytes_of::<T>(len), root, true);
    collect(len: usize) = |it| it.collect(bytes_of::<T>(len));
    fcollect(len: usize) = |it| it.fcollect(bytes_of::<T>(len));
    alltoall(len: usize) = |it| it.alltoall(bytes_of::<T>(len));
    alltoalls(dst: isize, sst: isize, len: usize) =
        |it, call| it.alltoalls(it.strides::<T>(call, (dst, sst), len));
    reduce(len: usize, op: impl Reduction<T>) = |it| it.reduce(len, op);
    inscan(len: usize) [Sum: Reduction<T>] = |it| it.scan::<T>(len, true);
    exscan(len: usize) [Sum: Reduction<T>] = |it| it.scan::<T>(len, false);
}

pub fn barrier_all(call: Call) {
    call.enter().shmem().barrier_all();
}

pub fn sync_all(call: Call) {
    let shmem = call.enter().shmem();
    shmem.sync(shmem.world());
}

pub fn team_sync(call: Call, team: TeamHandle) -> i32 {
    let this = call.enter();
    this.shmem().sync(this.teams.get(team));
    0
}
