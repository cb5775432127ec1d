//! PEs, teams and addresses.

use rushmem_core::fault::{Cause, Fault};
use rushmem_core::{Team, guest};

use crate::arguments::{WORLD, mapped};

/// What C has for no PE.
const NONE: u32 = u32::MAX;

#[inline(always)]
pub(super) fn checked<T>(outcome: Result<T, Fault>) -> T {
    outcome.unwrap_or_else(|fault| guest::raise(fault))
}

/// The world needs no table, and its constants simplify a collective.
#[inline(always)]
fn find(handle: u32) -> Option<Team> {
    match handle {
        WORLD => Some(guest::ctx().world()),
        _ => Some(guest::team(handle)).filter(|team| team.n_pes() > 0),
    }
}

/// A handle without a team ends the job.
#[inline(always)]
pub(super) fn team(handle: u32) -> Team {
    let team = find(handle);
    checked(team.ok_or(Fault {
        cause: Cause::DeadTeam,
        values: [0; 3],
    }))
}

/// Traps in a module that the host has not written to, which would otherwise be PE 0 of none.
#[inline(always)]
fn require_job() {
    checked(Fault::unless(guest::state().n_pes > 0, Cause::DeadTeam, []));
}

export! {
    [team_my_pe](handle: u32) -> u32 {
        require_job();
        find(handle).map_or(NONE, Team::my_pe)
    }

    [team_n_pes](handle: u32) -> u32 {
        require_job();
        find(handle).map_or(NONE, Team::n_pes)
    }

    [team_translate_pe](from: u32, pe: u32, to: u32) -> u32 {
        let teams = find(from).zip(find(to));
        teams
            .and_then(|(from, to)| from.translate(pe, to))
            .unwrap_or(NONE)
    }

    [pe_in_world](handle: u32, pe: u32) -> u32 {
        if handle == WORLD {
            return pe;
        }
        let team = team(handle);
        let values = [pe.into(), team.n_pes().into(), 0];
        checked(team.translate(pe, guest::ctx().world()).ok_or(Fault {
            cause: Cause::NoSuchPe,
            values,
        }))
    }

    [ptr](address: usize, pe: u32) -> usize {
        mapped(&guest::state(), address, pe)
    }

    [fence]() {
        guest::ctx().fence();
    }

    [quiet]() {
        guest::ctx().quiet();
    }

    [global_exit](status: u32) {
        guest::raise(Fault {
            cause: Cause::GlobalExit,
            values: [status.into(), 0, 0],
        })
    }

    // A GPU's contexts differ in nothing but their team.
    [create_ctx](handle: u32) -> u32 {
        guest::ctx().workgroup().sync_threads();
        find(handle).is_none().into()
    }

    [destroy_ctx]() {
        guest::ctx().workgroup().quiet();
    }
}
