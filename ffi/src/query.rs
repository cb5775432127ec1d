//! What a program can ask about the library and the job.

use std::ffi::c_char;
use std::ptr;

use rushmem::Team;

use crate::call::Call;
use crate::constants::*;
use crate::failure::{give, require_buffer};
use crate::pe::Pe;
use crate::team::TeamHandle;
use crate::window;

/// Programs ask for these in their innermost loops.
#[inline(always)]
fn world(call: Call) -> Team {
    let this = window::get().pe.unwrap_or_else(|| call.enter());
    this.shmem().world()
}

pub fn my_pe(call: Call) -> i32 {
    world(call).my_pe() as i32
}

pub fn n_pes(call: Call) -> i32 {
    world(call).n_pes() as i32
}

pub unsafe fn query_thread(call: Call, provided: *mut i32) {
    call.routine.enter();
    // SAFETY: the caller's promise.
    unsafe { give("provided", provided, THREAD_MULTIPLE) }
}

pub fn pe_accessible(call: Call, pe: i32) -> i32 {
    (0..n_pes(call)).contains(&pe).into()
}

pub fn addr_accessible(call: Call, address: *const u8, pe: i32) -> i32 {
    pe_accessible(call, pe) & i32::from(call.enter().find(address, 1).is_some())
}

fn peer_address(this: &Pe, team: Team, address: *const u8, pe: i32) -> Option<*mut u8> {
    let place = this
        .find(address, 1)
        .filter(|_| (pe as u32) < team.n_pes())?;
    if pe as u32 == team.my_pe() {
        return Some(address.cast_mut());
    }
    let cells = this.shmem().within(team).peer(place, pe as u32)?;
    this.job
        .expose(team.translate(pe as u32, this.job.world())?);
    Some(cells.as_ptr())
}

pub fn ptr(call: Call, address: *const u8, pe: i32) -> *mut u8 {
    team_ptr(call, TEAM_WORLD, address, pe)
}

pub fn team_ptr(call: Call, team: TeamHandle, address: *const u8, pe: i32) -> *mut u8 {
    let this = call.enter();
    (this.teams.unless_invalid(team))
        .and_then(|entry| peer_address(this, entry.team, address, pe))
        .unwrap_or(ptr::null_mut())
}

pub unsafe fn info_get_version(call: Call, major: *mut i32, minor: *mut i32) {
    call.routine.enter();
    // SAFETY: the caller's promise.
    unsafe {
        give("major", major, MAJOR_VERSION);
        give("minor", minor, MINOR_VERSION);
    }
}

pub unsafe fn info_get_name(call: Call, name: *mut c_char) {
    const { assert!(VENDOR_STRING.len() < MAX_NAME_LEN as usize) };
    call.routine.enter();
    require_buffer("name", name, 1);
    // SAFETY: the caller's buffer has `MAX_NAME_LEN` bytes.
    unsafe {
        name.copy_from(VENDOR_STRING.as_ptr().cast(), VENDOR_STRING.len());
        name.add(VENDOR_STRING.len()).write(0);
    }
}

/// The standard has this do nothing, for a profiler to replace.
pub fn pcontrol(_: Call, _level: i32) {}
