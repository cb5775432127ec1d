//! The hub admits only its own job.

mod common;

use std::thread;
use std::time::Duration;

use rushmem_ipc::{Hub, Link, Ticket};

use common::with_deadline;

fn refusal(ticket: Ticket) -> String {
    Link::connect(ticket).err().expect("a refusal").to_string()
}

#[test]
fn another_jobs_secret_is_refused_and_takes_no_seat() {
    with_deadline(|| {
        let [hub, other] = [(); 2].map(|()| Hub::open(1, drop).unwrap());
        let (ours, theirs) = (hub.ticket(0).to_string(), other.ticket(0).to_string());
        let mixed = format!(
            "{}:{}",
            ours.rsplit_once(':').unwrap().0,
            theirs.rsplit_once(':').unwrap().1
        );
        assert_eq!(
            refusal(mixed.parse().unwrap()),
            "this process is not part of the job"
        );
        assert_eq!(
            Link::connect(hub.ticket(0))
                .unwrap()
                .gather("step", &7)
                .unwrap(),
            [7]
        );
    });
}

#[test]
fn a_seat_is_taken_once() {
    with_deadline(|| {
        let hub = Hub::open(2, drop).unwrap();
        let _first = Link::connect(hub.ticket(1)).unwrap();
        assert_eq!(
            refusal(hub.ticket(1)),
            "another process is already PE 1 of this job"
        );
    });
}

#[test]
fn a_gather_returns_large_values_in_pe_order() {
    with_deadline(|| {
        let hub = Hub::open(3, drop).unwrap();
        let value = |pe: u32| vec![pe as u8; 1_000_000 * pe as usize];
        thread::scope(|scope| {
            for link in (0..3).map(|pe| Link::connect(hub.ticket(pe)).unwrap()) {
                scope.spawn(move || {
                    assert!(
                        link.gather("step", &value(link.my_pe())).unwrap() == [0, 1, 2].map(value)
                    )
                });
            }
        });
    });
}

#[test]
fn a_closed_hub_is_noticed() {
    with_deadline(|| {
        let hub = Hub::open(2, drop).unwrap();
        let (link, late) = (Link::connect(hub.ticket(0)).unwrap(), hub.ticket(1));
        assert!(!link.wait_for_hangup(Duration::ZERO));
        drop(hub);
        assert!(link.wait_for_hangup(Duration::from_secs(30)));
        assert!(refusal(late).starts_with("cannot reach the job's launcher"));
    });
}

#[test]
fn a_damaged_ticket_names_its_variable() {
    for text in ["", "1:2", "2:2:rushmem-a:b", "x:2:rushmem-a:b", "0:2:a:b"] {
        assert!(
            text.parse::<Ticket>()
                .err()
                .unwrap()
                .to_string()
                .starts_with("RUSHMEM_JOB ")
        );
    }
}
