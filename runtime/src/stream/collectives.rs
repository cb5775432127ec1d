//! Collectives on a stream, and teams.

use bytemuck::Pod;
use rushmem_core::device::launch_result;
use rushmem_core::fault::{Cause, Fault};
use rushmem_core::{Extent, StandardReduction, Strides, SymSlice, Team};
use rushmem_stream_kernels::collective::{
    Collective, Kind, rushmem_barrier, rushmem_collective_in_grid, rushmem_collective_in_workgroup,
};
use rushmem_stream_kernels::teams::{Change, ERRORS, Made, rushmem_change_team};

use super::{ONE_THREAD, Stream};
use crate::{Error, Job, Shape};

/// On a GPU, one large workgroup does the work of this many before a grid of them has met.
const FEW: u32 = 5;

macro_rules! moving {
    ($($name:ident $kind:ident),*) => {$(
        #[doc = concat!("Queues [`Ctx::", stringify!($name), "`](crate::Ctx::", stringify!($name), ").")]
        #[track_caller]
        pub fn $name<T: Pod>(&self, team: Team, dest: SymSlice<T>, source: SymSlice<T>) -> Result<(), Error> {
            self.collective(Kind::$kind, team, dest, source)
        }
    )*};
}

macro_rules! reducing {
    ($($name:ident $kind:ident),*) => {$(
        #[doc = concat!("Queues [`Ctx::", stringify!($name), "`](crate::Ctx::", stringify!($name), ").")]
        #[track_caller]
        pub fn $name<T: Pod, R: StandardReduction<T>>(&self, team: Team, _op: R, dest: SymSlice<T>, source: SymSlice<T>) -> Result<(), Error> {
            self.collective(Kind::$kind(R::ERASED), team, dest, source)
        }
    )*};
}

/// Collectives. They match those that other PEs call from a kernel or a host thread, and bad
/// arguments end the job in the same way, with lengths given in bytes.
impl Stream<'_> {
    moving!(collect Collect, fcollect Fcollect);
    reducing!(reduce Reduce, reduce_scatter ReduceScatter, inclusive_scan InclusiveScan, exclusive_scan ExclusiveScan);

    /// Queues [`Ctx::barrier`](crate::Ctx::barrier).
    #[track_caller]
    pub fn barrier(&self, team: Team) -> Result<(), Error> {
        self.builtin(ONE_THREAD, rushmem_barrier(team, true))
    }

    /// Queues [`Ctx::sync`](crate::Ctx::sync).
    #[track_caller]
    pub fn sync(&self, team: Team) -> Result<(), Error> {
        self.builtin(ONE_THREAD, rushmem_barrier(team, false))
    }

    /// Queues [`Ctx::broadcast`](crate::Ctx::broadcast).
    #[track_caller]
    pub fn broadcast<T: Pod>(
        &self,
        team: Team,
        dest: SymSlice<T>,
        source: SymSlice<T>,
        root: u32,
    ) -> Result<(), Error> {
        self.collective(Kind::Broadcast { root }, team, dest, source)
    }

    /// Queues [`Ctx::alltoall`](crate::Ctx::alltoall).
    #[track_caller]
    pub fn alltoall<T: Pod>(
        &self,
        team: Team,
        dest: SymSlice<T>,
        source: SymSlice<T>,
    ) -> Result<(), Error> {
        // The kernel sees bytes, and would cut elements in two.
        let (len, pes) = (source.len(), team.n_pes() as usize);
        Fault::unless(len.is_multiple_of(pes), Cause::Indivisible, [len, pes])?;
        self.collective(Kind::Alltoall, team, dest, source)
    }

    /// Queues [`Ctx::alltoall_strided`](crate::Ctx::alltoall_strided).
    #[track_caller]
    pub fn alltoall_strided<T: Pod>(
        &self,
        team: Team,
        dest: SymSlice<T>,
        source: SymSlice<T>,
        strides: Strides,
    ) -> Result<(), Error> {
        self.collective(
            Kind::AlltoallStrided(strides.in_bytes::<T>()),
            team,
            dest,
            source,
        )
    }

    /// Queues [`Ctx::alltoallv`](crate::Ctx::alltoallv).
    #[track_caller]
    pub fn alltoallv<T: Pod>(
        &self,
        team: Team,
        (dest, receives): (SymSlice<T>, SymSlice<Extent>),
        (source, sends): (SymSlice<T>, SymSlice<Extent>),
    ) -> Result<(), Error> {
        self.collective(
            Kind::Alltoallv {
                receives,
                sends,
                unit: size_of::<T>(),
            },
            team,
            dest,
            source,
        )
    }

    #[track_caller]
    pub(super) fn collective<T: Pod>(
        &self,
        kind: Kind,
        team: Team,
        dest: SymSlice<T>,
        source: SymSlice<T>,
    ) -> Result<(), Error> {
        let collective = Collective {
            kind,
            team,
            dest: dest.cast(),
            source: source.cast(),
        };
        let mut shape = self.shape_for(collective.dest.len().max(collective.source.len()));
        if shape.workgroups > 1 && shape.workgroups <= FEW && !self.job.open.kind.has_host_heap() {
            shape = Shape::new(1, 2 * shape.threads);
        }
        if shape.workgroups == 1 {
            return self.builtin(shape, rushmem_collective_in_workgroup(collective));
        }
        // Half the room is left to other streams, whose kernels a peer may be waiting for.
        let call = rushmem_collective_in_grid(collective);
        let room = self.job.open.device.resident_workgroups(&self.describe(
            self.job.builtins,
            shape,
            call.raw(),
        ))?;
        shape.workgroups = shape.workgroups.min(room.div_ceil(2));
        self.builtin(shape.cooperative(), call)
    }
}

/// Teams, as the [`Ctx`](crate::Ctx) methods of the same names, wherever the heap lives. Changes
/// come after the default stream's work, and are done on return.
///
/// ```
/// use rushmem::Sum;
///
/// rushmem::run(|job| {
///     let (row, _column) = job.split_2d(job.world(), 4)?;
///     let count = job.alloc_from(&[1_u32])?;
///     job.blocking().reduce(row, Sum, count.all(), count.all())?;
///     assert_eq!(job.read(count.all())?, [row.n_pes()]);
///     job.destroy_team(row)
/// })?;
/// # Ok::<_, rushmem::Error>(())
/// ```
impl Job {
    /// All PEs of the job.
    pub fn world(&self) -> Team {
        Team::predefined(&self.0.state())[0]
    }

    /// The PEs whose heaps are mapped here, or else this PE alone.
    pub fn shared(&self) -> Team {
        Team::predefined(&self.0.wiring.state)[1]
    }

    /// Makes a team of the `size` members `start`, `start + stride`, ... of `parent`.
    #[track_caller]
    pub fn split_strided(
        &self,
        parent: Team,
        start: u32,
        stride: i32,
        size: u32,
    ) -> Result<Option<Team>, Error> {
        let [team, _] = self.change_team(
            parent,
            Change::SplitStrided {
                start,
                stride,
                size,
            },
        )?;
        Ok((team.n_pes() > 0).then_some(team))
    }

    /// Lays `parent` out in rows of `columns` PEs, and returns this PE's row and column.
    #[track_caller]
    pub fn split_2d(&self, parent: Team, columns: u32) -> Result<(Team, Team), Error> {
        self.change_team(parent, Change::Split2d { columns })
            .map(Into::into)
    }

    /// Ends a split team.
    #[track_caller]
    pub fn destroy_team(&self, team: Team) -> Result<(), Error> {
        self.change_team(team, Change::Destroy).map(drop)
    }

    #[track_caller]
    fn change_team(&self, team: Team, change: Change) -> Result<Made, Error> {
        self.stream().synchronize()?;
        // Its own stream, and so its own result, lets threads change different teams at once.
        let stream = self.create_stream()?;
        let room = launch_result(stream.index);
        let (status, made) = (
            room.cast::<u32>().at(0),
            room.slice(8..).cast::<Made>().at(0),
        );
        stream.builtin(ONE_THREAD, rushmem_change_team(team, change, made, status))?;
        stream.synchronize()?;
        let result = self.0.read(stream.id(), room, self.my_pe())?;
        match bytemuck::pod_read_unaligned::<u32>(&result[..4]).checked_sub(1) {
            Some(error) => Err(ERRORS[error as usize].into()),
            None => Ok(bytemuck::pod_read_unaligned(
                &result[8..][..size_of::<Made>()],
            )),
        }
    }
}
