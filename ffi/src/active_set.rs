//! The deprecated collectives on active sets, which run on teams made for them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;
use rushmem::{ActiveSet, Reduction, Team, TeamError};

use crate::call::Call;
use crate::collective::Collective;
use crate::constants::{SYNC_SIZE, SYNC_VALUE};
use crate::failure::{fail, not_negative};
use crate::pe::Pe;
use crate::rma::bytes_of;

/// How many sets keep their teams. Each takes one of the PE's teams from the program.
const KEPT: usize = 24;

const _: () = assert!(SYNC_VALUE == 0 && SYNC_SIZE as usize >= ActiveSet::SYNC_WORDS);

/// A set as C names it. `sync` is part of it, since threads can use one set at once through two.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Name {
    start: i32,
    log_stride: i32,
    size: i32,
    sync: *mut i64,
}

#[derive(Default)]
struct Place {
    is_reserved: AtomicBool,
    set: OnceLock<(Name, Team)>,
}

/// A set is kept on all its members or on none, so they agree on whether to meet in `pSync`.
#[derive(Default)]
pub struct KeptSets([Place; KEPT]);

impl Name {
    /// Runs `collective` on the set's team.
    #[inline(always)]
    fn run(self, call: Call, collective: impl FnOnce(&'static Pe, Team)) {
        let this = call.enter();
        let (team, is_kept) = self.team(this);
        collective(this, team);
        if !is_kept {
            release(this, team);
        }
    }

    /// The set's team, and whether it outlives the call.
    #[inline]
    fn team(self, this: &Pe) -> (Team, bool) {
        let mut kept = this.active_sets.0.iter().filter_map(|it| it.set.get());
        kept.find(|(name, _)| *name == self)
            .map_or_else(|| self.join(this), |&(_, team)| (team, true))
    }

    #[cold]
    fn join(self, this: &Pe) -> (Team, bool) {
        let Self {
            start,
            log_stride,
            size,
            sync,
        } = self;
        let set = ActiveSet {
            start: not_negative("PE_start", start),
            stride: 1 << not_negative::<_, u32>("logPE_stride", log_stride).min(30),
            size: not_negative("PE_size", size),
            sync: this.symmetric(sync.cast(), ActiveSet::SYNC_WORDS),
        };
        let mut places = this.active_sets.0.iter();
        let place = places.find(|place| !place.is_reserved.swap(true, Ordering::Relaxed));
        let (team, is_kept) = match this.shmem().join_active_set(set, place.is_some()) {
            Ok(joined) => joined,
            Err(TeamError::InvalidRange) => fail!(
                "the active set (PE_start {start}, logPE_stride {log_stride}, PE_size {size}) \
                 must hold this PE, and only PEs from 0 to {}",
                this.job.n_pes() - 1
            ),
            Err(error) => fail!("an active set needs a team, but {error}"),
        };
        match place {
            Some(place) if is_kept => _ = place.set.set((self, team)),
            Some(place) => place.is_reserved.store(false, Ordering::Relaxed),
            None => {}
        }
        (team, is_kept)
    }
}

#[cold]
fn release(this: &Pe, team: Team) {
    this.shmem().destroy_team(team);
}

pub fn barrier(call: Call, start: i32, log_stride: i32, size: i32, sync: *mut i64) {
    let set = Name {
        start,
        log_stride,
        size,
        sync,
    };
    set.run(call, |this, team| this.shmem().barrier(team));
}

pub fn sync(call: Call, start: i32, log_stride: i32, size: i32, sync: *mut i64) {
    let set = Name {
        start,
        log_stride,
        size,
        sync,
    };
    set.run(call, |this, team| this.shmem().sync(team));
}

/// Defines routines that take two buffers and a set. A reduction has parameters around `pSync`.
macro_rules! on_set {
    ($(
        $name:ident($($parameter:ident: $type:ty),* $(; $work:ident, $op:ident)?)
            = |$it:ident $(, $call:ident)?| $body:expr;
    )*) => {$(
        #[inline(never)]
        #[allow(clippy::too_many_arguments, reason = "the C routine's")]
        pub unsafe fn $name<T: Pod>(
            call: Call,
            dest: *mut T,
            source: *const T,
            $($parameter: $type,)*
            start: i32,
            log_stride: i32,
            size: i32,
            $($work: *mut T,)?
            sync: *mut i64,
            $($op: impl Reduction<T>,)?
        ) {
            $(let $call = call;)?
            Name { start, log_stride, size, sync }.run(call, |this, team| {
                // SAFETY: the caller's promise.
                let $it = unsafe { Collective::new(this, team, dest, source) };
                $body
            });
        }
    )*};
}

on_set! {
    broadcast(len: usize, root: i32) = |it| it.broadcast(bytes_of::<T>(len), root, false);
    collect(len: usize) = |it| it.collect(bytes_of::<T>(len));
    fcollect(len: usize) = |it| it.fcollect(bytes_of::<T>(len));
    alltoall(len: usize) = |it| it.alltoall(bytes_of::<T>(len));
    alltoalls(dst: isize, sst: isize, len: usize) =
        |it, call| it.alltoalls(it.strides::<T>(call, (dst, sst), len));
    reduce(len: i32; _work, op) = |it| it.reduce(not_negative("nreduce", len), op);
}
