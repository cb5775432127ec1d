//! What each step does, written without the library.

use rushmem_conformance_kernels::atomics::{Kind, Type, Variant};
use rushmem_conformance_kernels::reductions::PER_TYPE;
use rushmem_conformance_kernels::step::{Op, Step};

use super::{NUMBER_TYPES, Script};

/// The bytes of an atomic's cell.
pub(crate) fn width(cell_type: Type) -> usize {
    if matches!(cell_type, Type::U32 | Type::I32 | Type::F32) {
        4
    } else {
        8
    }
}

pub(crate) fn fetches(kind: Kind) -> bool {
    !matches!(
        kind,
        Kind::Set | Kind::Inc | Kind::Add | Kind::And | Kind::Or | Kind::Xor
    )
}

/// What an atomic leaves in a cell that held `old`.
pub(crate) fn after_atomic(variant: Variant, old: u64, value: u64, compare: u64) -> u64 {
    let bits = u64::MAX >> (64 - 8 * width(variant.cell_type));
    bits & match variant.kind {
        Kind::Fetch => old,
        Kind::Set | Kind::Swap => value,
        Kind::CompareSwap => {
            if old == compare & bits {
                value
            } else {
                old
            }
        }
        Kind::Inc | Kind::FetchInc => old.wrapping_add(1),
        Kind::Add | Kind::FetchAdd => old.wrapping_add(value),
        Kind::And | Kind::FetchAnd => old & value,
        Kind::Or | Kind::FetchOr => old | value,
        Kind::Xor | Kind::FetchXor => old ^ value,
    }
}

impl Script {
    fn read(&self, pe: u32, offset: usize, bytes: usize) -> Vec<u8> {
        self.arenas[pe as usize][offset..][..bytes].to_vec()
    }

    /// The number that the model holds in `bytes` bytes.
    pub(crate) fn word(&self, pe: u32, offset: usize, bytes: usize) -> u64 {
        self.read(pe, offset, bytes)
            .iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte))
    }

    fn write(&mut self, pe: u32, offset: usize, data: &[u8], (issuer, step): (u32, Step)) {
        self.arenas[pe as usize][offset..][..data.len()].copy_from_slice(data);
        if pe == self.me {
            self.writes
                .push((offset..offset + data.len(), issuer, step));
        }
    }

    /// Copies `count` blocks between two PEs; `skipped` blocks at each end are passed over first.
    fn copy_blocks(&mut self, (to, from): (u32, u32), skipped: (usize, usize), by: (u32, Step)) {
        let (step, width) = (by.1, by.1.width as usize);
        let [dest_stride, source_stride, block, count] = step.strides;
        for i in (0..count).filter(|_| block > 0) {
            let data = self.read(
                from,
                step.source + (skipped.1 + i) * source_stride * width,
                block * width,
            );
            self.write(
                to,
                step.dest + (skipped.0 + i) * dest_stride * width,
                &data,
                by,
            );
        }
    }

    pub(super) fn apply(&mut self, me: u32, step: Step) {
        let (bytes, by) = (step.len * step.width as usize, (me, step));
        match step.op {
            Op::Put
            | Op::PutNbi
            | Op::P
            | Op::PutPrivate
            | Op::PutScoped
            | Op::PutSignal
            | Op::PutSignalNbi => {
                self.write(step.pe, step.dest, &self.read(me, step.source, bytes), by);
            }
            Op::Get | Op::GetNbi | Op::G | Op::GetPrivate | Op::GetScoped => {
                self.write(me, step.dest, &self.read(step.pe, step.source, bytes), by);
            }
            Op::PutStrided => self.copy_blocks((step.pe, me), (0, 0), by),
            Op::GetStrided => self.copy_blocks((me, step.pe), (0, 0), by),
            Op::Wipe => self.write(
                me,
                step.dest,
                &vec![0; step.dest_len * step.width as usize],
                by,
            ),
            Op::WaitSignal => self.write(me, step.dest, &self.read(me, step.cell, 8), by),
            Op::Atomic => {
                let variant = Variant::decode(step.variant);
                let old = self.word(step.pe, step.cell, width(variant.cell_type));
                let new = after_atomic(variant, old, step.value, step.compare).to_le_bytes();
                self.write(step.pe, step.cell, &new[..width(variant.cell_type)], by);
                if fetches(variant.kind) {
                    self.write(me, step.dest, &old.to_le_bytes(), by);
                }
            }
            _ => {}
        }
        if matches!(step.op, Op::PutSignal | Op::PutSignalNbi | Op::Signal) {
            let kept = if step.variant == 0 {
                0
            } else {
                self.word(step.pe, step.cell, 8)
            };
            self.write(
                step.pe,
                step.cell,
                &kept.wrapping_add(step.value).to_le_bytes(),
                by,
            );
        }
    }

    /// `steps` are those of the `members`, by rank.
    pub(super) fn apply_collective(&mut self, members: &[u32], steps: &[Step]) {
        let (size, width) = (members.len(), steps[0].width as usize);
        let source = |(&pe, step): (&u32, &Step)| self.read(pe, step.source, step.len * width);
        let sources: Vec<Vec<u8>> = members.iter().zip(steps).map(source).collect();
        let part = |whole: &[u8], rank: usize| {
            whole[rank * whole.len() / size..][..whole.len() / size].to_vec()
        };
        let running = running_results(steps[0], &sources);
        for (rank, (&pe, &step)) in members.iter().zip(steps).enumerate() {
            let result = match step.op {
                Op::Broadcast => sources[step.pe as usize].clone(),
                Op::Collect | Op::Fcollect => sources.concat(),
                Op::Alltoall => sources
                    .iter()
                    .flat_map(|source| part(source, rank))
                    .collect(),
                Op::Reduce | Op::Sum => running[size - 1].clone(),
                Op::ReduceScatter => part(&running[size - 1], rank),
                Op::InclusiveScan => running[rank].clone(),
                Op::ExclusiveScan if rank == 0 => vec![0; sources[0].len()],
                Op::ExclusiveScan => running[rank - 1].clone(),
                Op::AlltoallStrided => {
                    let count = step.strides[3];
                    for (sender, &from) in members.iter().enumerate() {
                        self.copy_blocks((pe, from), (sender * count, rank * count), (pe, step));
                    }
                    continue;
                }
                Op::Alltoallv => {
                    let mut packed = Vec::new();
                    for (sender, &from) in members.iter().enumerate() {
                        let [start, len] = [0, 8].map(|field| {
                            self.word(from, step.cell + rank * 16 + field, 8) as usize
                        });
                        let received = [packed.len() / width, len].map(usize::to_le_bytes);
                        self.write(
                            pe,
                            step.cell + (size + sender) * 16,
                            received.as_flattened(),
                            (pe, step),
                        );
                        packed.extend(&sources[sender][start * width..][..len * width]);
                    }
                    packed
                }
                _ => continue,
            };
            self.write(pe, step.dest, &result, (pe, step));
            if step.op == Op::Collect && step.variant == 0 {
                self.write(
                    pe,
                    step.cell,
                    &(result.len() / width).to_le_bytes(),
                    (pe, step),
                );
            }
        }
    }
}

/// For a reduction, the result of the ranks up to each.
fn running_results(step: Step, sources: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (number_type, operation) = match step.op {
        Op::Sum => (NUMBER_TYPES.iter().find(|number| number.name == "u32"), 0),
        Op::Reduce | Op::ReduceScatter | Op::InclusiveScan | Op::ExclusiveScan => (
            NUMBER_TYPES.get(step.variant as usize / PER_TYPE),
            step.variant as usize % PER_TYPE,
        ),
        _ => (None, 0),
    };
    let Some(number_type) = number_type else {
        return Vec::new();
    };
    let mut running = sources.to_vec();
    for rank in 1..running.len() {
        running[rank] = (number_type.combine)(
            number_type.operations[operation],
            &running[rank - 1],
            &sources[rank],
        );
    }
    running
}
