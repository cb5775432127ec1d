//! Matches up the PEs' calls of each collective.

use std::collections::VecDeque;

use foldhash::HashMap;
use rushmem_core::observe::{Collective, Members};

use super::Names;
use super::clock::Clock;
use super::order::Order;
use crate::op::Who;

/// One collective, from its first call to its last return.
struct Meeting {
    first: (Who, Collective),
    /// What its senders knew.
    told: Clock,
    left: u32,
}

#[derive(Default)]
struct Team {
    /// How many meetings are over.
    past: usize,
    open: VecDeque<Meeting>,
    /// How many each PE has entered.
    entered: HashMap<u32, usize>,
}

#[derive(Default)]
pub(super) struct Meetings {
    teams: HashMap<Members, Team>,
    /// Those that have been entered and not left.
    inside: Vec<(Who, Collective)>,
}

impl Meetings {
    pub(super) fn enter(
        &mut self,
        (who, call): (Who, Collective),
        order: &Order,
        names: Names,
    ) -> Result<(), String> {
        let is_same_team = |it: &&(Who, Collective)| (it.0.pe, it.1.team) == (who.pe, call.team);
        if let Some(&other) = self.inside.iter().find(is_same_team) {
            let problem = "two collectives run at once on one team and PE";
            return Err(contrast(problem, other, (who, call), names));
        }
        let team = self.teams.entry(call.team).or_default();
        let entered = team.entered.entry(who.pe).or_default();
        let index = *entered - team.past;
        *entered += 1;
        if index == team.open.len() {
            team.open.push_back(Meeting {
                first: (who, call),
                told: Clock::default(),
                left: 0,
            });
        }
        let meeting = &mut team.open[index];
        if let Some(what) = difference(meeting.first.1, call) {
            let problem = format!("PEs differ in {what} of a collective");
            return Err(contrast(&problem, meeting.first, (who, call), names));
        }
        if call.root.is_none_or(|root| root == who.pe) {
            order.tell(who.pe, &mut meeting.told);
        }
        self.inside.push((who, call));
        Ok(())
    }

    pub(super) fn leave(&mut self, pe: u32, members: Members, order: &mut Order) {
        self.inside
            .retain(|it| (it.0.pe, it.1.team) != (pe, members));
        let Some(team) = self.teams.get_mut(&members) else {
            return;
        };
        let meeting = &mut team.open[team.entered[&pe] - 1 - team.past];
        order.hear(pe, &meeting.told);
        meeting.left += 1;
        while team
            .open
            .pop_front_if(|it| it.left == members.size)
            .is_some()
        {
            team.past += 1;
        }
        if team.open.is_empty() {
            self.teams.remove(&members);
        }
    }

    /// The collectives that `pe` is in, each with the members that have not called it.
    pub(super) fn entered_by(&self, pe: u32) -> impl Iterator<Item = (Who, Collective, Vec<u32>)> {
        let inside = self.inside.iter().filter(move |(who, _)| who.pe == pe);
        inside.map(move |&(who, call)| {
            let entered = |pe| self.teams[&call.team].entered.get(&pe);
            let late = call
                .team
                .pes()
                .filter(|&other| entered(other) < entered(pe));
            (who, call, late.collect())
        })
    }
}

fn difference(a: Collective, b: Collective) -> Option<&'static str> {
    // The runtime compares the job's own steps itself, and a program may handle the error.
    let differences = [
        (a.kind != b.kind, "the kind"),
        (a.root != b.root, "the root"),
        (a.reduction != b.reduction, "the operation or type"),
        (a.bytes != b.bytes, "the count"),
    ];
    let first = differences.into_iter().find(|(differs, _)| *differs);
    first.filter(|_| !a.team.is_job()).map(|(_, what)| what)
}

fn contrast(problem: &str, a: (Who, Collective), b: (Who, Collective), names: Names) -> String {
    let line = |(who, call): (Who, Collective)| format!("\n  {}: {call}", names.who(who));
    format!("{problem}{}{}", line(a), line(b))
}
