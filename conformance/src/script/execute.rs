//! Runs a script through one of the library's interfaces, and compares the result with the model.

use bytemuck::Pod;
use rushmem::{Cmp, Error, Stream, SymSlice, Team};
use rushmem_conformance_kernels::Scope;
use rushmem_conformance_kernels::interpreter::{self, Arena, Program};
use rushmem_conformance_kernels::reductions::PER_TYPE;
use rushmem_conformance_kernels::step::{Encoded, Op, Step};

use super::arithmetic::Queued;
use super::{NUMBER_TYPES, Script};
use crate::case::{Fixture, Outcome, wrong};

/// The interface that a script's steps go through.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Executor {
    Kernel(Scope),
    Stream,
    /// Each call is waited for.
    Blocking,
    /// A stream's calls, captured and then launched.
    Graph,
    /// Each PE takes another of the above.
    Mixed,
}

/// A script on its way to the device.
struct Loaded<'a> {
    fixture: &'a Fixture<'a>,
    steps: &'a [Step],
    encoded: SymSlice<'a, Encoded>,
    arena: Arena<'a>,
    teams: [Team; 3],
    teams_on_device: SymSlice<'a, Team>,
}

impl Script {
    pub(crate) fn run(mut self, fixture: &Fixture, executor: Executor) -> Outcome {
        self.barrier();
        let (job, last) = (fixture.job, self.pes - 1);
        let backwards = job.split_strided(job.world(), last, -2, last / 2 + 1)?;
        let (row, column) = job.split_2d(job.world(), 2)?;
        let teams = [job.world(), backwards.unwrap_or(job.world()), row];

        let longest = job.gather(&self.steps.len())?.into_iter().max();
        let encoded = job.alloc::<Encoded>(longest.unwrap_or(0))?;
        job.write(encoded.all(), bytemuck::cast_slice(&self.steps))?;
        let (teams_on_device, arena) = (job.alloc_from(&teams)?, job.alloc_from(&self.initial)?);
        let loaded = Loaded {
            fixture,
            steps: &self.steps,
            encoded: encoded.slice(..self.steps.len()),
            arena: Arena(arena.all()),
            teams,
            teams_on_device: teams_on_device.all(),
        };
        loaded.run(executor)?;
        let actual = job.read(arena.all())?;

        backwards
            .into_iter()
            .chain([row, column])
            .try_for_each(|team| job.destroy_team(team))?;
        self.compare(&actual)
    }

    fn compare(&self, actual: &[u8]) -> Outcome {
        let expected = &self.arenas[self.me as usize];
        let Some(at) = expected
            .iter()
            .zip(actual)
            .position(|(expected, actual)| expected != actual)
        else {
            return Ok(());
        };
        let writer = self.writes.iter().rfind(|(range, ..)| range.contains(&at));
        let nearest = self
            .writes
            .iter()
            .min_by_key(|(range, ..)| range.start.abs_diff(at).min(range.end.abs_diff(at)));
        let what = match (writer, nearest) {
            (Some((range, pe, step)), _) => format!(
                "byte {} of {} from PE {pe}'s {}",
                at - range.start,
                range.len(),
                describe(step)
            ),
            (None, Some((_, pe, step))) => format!(
                "offset {at}, which nothing writes, near PE {pe}'s {}",
                describe(step)
            ),
            (None, None) => format!("offset {at}, which nothing writes"),
        };
        let shown = at..expected.len().min(at + 8);
        Err(wrong(what, &expected[shown.clone()], &actual[shown]))
    }
}

fn describe(step: &Step) -> String {
    let Step {
        op,
        width,
        pe,
        dest,
        source,
        len,
        cell,
        variant,
        ..
    } = *step;
    let number_type = || &NUMBER_TYPES[variant as usize / PER_TYPE];
    let elements = match op {
        Op::Atomic => {
            return format!(
                "{:?} at offset {cell} of PE {pe}",
                rushmem_conformance_kernels::atomics::Variant::decode(variant)
            );
        }
        Op::Reduce | Op::ReduceScatter | Op::InclusiveScan | Op::ExclusiveScan => {
            format!(
                "{len} bytes of {} by {:?}",
                number_type().name,
                number_type().operations[variant as usize % PER_TYPE]
            )
        }
        _ => format!("{len} x {width} bytes"),
    };
    format!("{op:?} of {elements} from offset {source} to {dest}")
}

impl Loaded<'_> {
    fn run(&self, executor: Executor) -> Result<(), Error> {
        let job = self.fixture.job;
        match executor {
            Executor::Kernel(scope) => self.interpret(&job.blocking(), scope, self.encoded),
            Executor::Blocking => self.queue_all(&job.blocking()),
            Executor::Stream => {
                let stream = job.create_stream()?;
                self.queue_all(&stream)?;
                stream.synchronize()
            }
            Executor::Graph => {
                let stream = job.create_stream()?;
                stream.capture(|stream| self.queue_all(stream))?.launch()?;
                stream.synchronize()
            }
            Executor::Mixed => {
                let kernels = [Scope::Workgroup, Scope::Thread, Scope::Grid, Scope::Wave]
                    .map(Executor::Kernel);
                let turn = (job.my_pe() as usize + self.fixture.seed as usize % 5) % 5;
                self.run(
                    turn.checked_sub(1)
                        .map_or(Executor::Stream, |index| kernels[index]),
                )
            }
        }
    }

    fn interpret(
        &self,
        stream: &Stream,
        scope: Scope,
        steps: SymSlice<Encoded>,
    ) -> Result<(), Error> {
        let program = Program {
            steps,
            arena: self.arena,
            teams: self.teams_on_device,
        };
        let (module, shape) = (&self.fixture.module, self.fixture.one_group(scope));
        match scope {
            Scope::Thread => stream.launch(module, shape, interpreter::in_thread(program)),
            Scope::Wave => stream.launch(module, shape, interpreter::in_wave(program)),
            Scope::Workgroup => stream.launch(module, shape, interpreter::in_workgroup(program)),
            Scope::Grid => stream.launch(module, shape, interpreter::in_grid(program)),
        }
    }

    fn queue_all(&self, stream: &Stream) -> Result<(), Error> {
        self.steps
            .iter()
            .enumerate()
            .try_for_each(|(index, step)| match step.width {
                4 => self.queue::<u32>(stream, index),
                _ => self.queue::<u8>(stream, index),
            })
    }

    /// A step that streams have no call for runs as a kernel of its own.
    fn queue<T: Pod>(&self, stream: &Stream, index: usize) -> Result<(), Error> {
        let (step, arena) = (&self.steps[index], self.arena);
        let ((dest, source), pe, team) = (
            arena.ends::<T>(step),
            step.pe,
            self.teams[step.team as usize],
        );
        let cell = || arena.at::<u64>(step.cell, 1).at(0);
        match step.op {
            Op::Put | Op::PutNbi => stream.put(dest, source, pe),
            Op::Get | Op::GetNbi => stream.get(dest, source, pe),
            Op::PutStrided => stream.put_strided(dest, source, step.strides(), pe),
            Op::GetStrided => stream.get_strided(dest, source, step.strides(), pe),
            Op::PutSignal | Op::PutSignalNbi => {
                stream.put_signal(dest, source, cell(), step.signal(), pe)
            }
            Op::Signal => stream.signal(cell(), step.signal(), pe),
            Op::WaitSignal => {
                stream.wait_until(cell(), Cmp::Ge, step.value)?;
                stream.get(
                    arena.at(step.dest, 1),
                    cell().as_slice(),
                    self.fixture.job.my_pe(),
                )
            }
            Op::Quiet | Op::QuietPe | Op::Fence => stream.quiet(),
            Op::Barrier => stream.barrier(team),
            Op::Sync => stream.sync(team),
            Op::Broadcast => stream.broadcast(team, dest, source, pe),
            // A stream returns no total, so a step that keeps it is left to a kernel.
            Op::Collect if step.variant == 1 => stream.collect(team, dest, source),
            Op::Fcollect => stream.fcollect(team, dest, source),
            Op::Alltoall => stream.alltoall(team, dest, source),
            Op::AlltoallStrided => stream.alltoall_strided(team, dest, source, step.strides()),
            Op::Alltoallv => {
                let (receives, sends) = arena.extents(step, team);
                stream.alltoallv(team, (dest, receives), (source, sends))
            }
            Op::Reduce | Op::ReduceScatter | Op::InclusiveScan | Op::ExclusiveScan => {
                let queued = Queued {
                    op: step.op,
                    team,
                    dest: dest.cast(),
                    source: source.cast(),
                };
                (NUMBER_TYPES[step.variant as usize / PER_TYPE].queue)(
                    step.variant as usize % PER_TYPE,
                    stream,
                    &queued,
                )
            }
            Op::Sum => stream.reduce::<u32, _>(team, rushmem::Sum, dest.cast(), source.cast()),
            _ => {
                self.interpret(stream, Scope::Thread, self.encoded.part(index, 1))?;
                stream.quiet()
            }
        }
    }
}
