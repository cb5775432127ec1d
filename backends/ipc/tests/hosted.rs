//! A hub that PE 0 holds, on a loopback port. The PEs are threads that claim to be on machines.

mod common;

use std::fs::File;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use rushmem_ipc::{Address, Door, Error, Invitation, Link, Meeting, Role};
use rustix::fs::{MemfdFlags, memfd_create};

use common::with_deadline;

const NO_FAILURE: Option<&String> = None;

struct Job {
    door: Mutex<Option<Door>>,
    invitation: Invitation,
    machines: Vec<String>,
    timeout: Option<Duration>,
}

impl Job {
    fn on(machines: impl IntoIterator<Item = impl ToString>) -> Self {
        let door = Door::open(Address::Tcp(([127, 0, 0, 1], 0).into())).unwrap();
        Self {
            invitation: Invitation::to(&door).unwrap(),
            door: Mutex::new(Some(door)),
            machines: machines.into_iter().map(|name| name.to_string()).collect(),
            timeout: None,
        }
    }

    fn port(&self) -> SocketAddr {
        self.invitation.address.to_string().parse().unwrap()
    }

    fn meeting(&self, pe: u32) -> Meeting {
        Meeting {
            role: match pe {
                0 => Role::Host(self.door.lock().unwrap().take().unwrap()),
                _ => Role::Guest(pe),
            },
            pes: self.machines.len() as u32,
            invitation: self.invitation.clone(),
            machine: self.machines[pe as usize].clone(),
            timeout: self.timeout,
        }
    }

    fn attend(&self, pes: impl IntoIterator<Item = u32>) -> Vec<Result<Link, Error>> {
        each(pes, |pe| self.meeting(pe).attend())
    }

    fn links(&self) -> Vec<Link> {
        let outcomes = self.attend(0..self.machines.len() as u32);
        outcomes.into_iter().map(Result::unwrap).collect()
    }
}

/// Does `work` on all `items` at once.
fn each<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let threads = items.into_iter().map(|item| scope.spawn(|| work(item)));
        let threads = Vec::from_iter(threads).into_iter();
        threads.map(|thread| thread.join().unwrap()).collect()
    })
}

fn reason<T>(outcome: Result<T, Error>) -> String {
    outcome.err().expect("a failure").to_string()
}

#[test]
fn neighbours_are_consecutive_and_places_count_the_whole_machine() {
    with_deadline(|| {
        let links = Job::on("aabaac".chars()).links();
        let neighbours = Vec::from_iter(links.iter().map(Link::neighbours));
        assert_eq!(neighbours, [0..2, 0..2, 2..3, 3..5, 3..5, 5..6]);
        let places = Vec::from_iter(links.iter().map(Link::place_on_machine));
        assert_eq!(places, [(0, 4), (1, 4), (0, 1), (2, 4), (3, 4), (0, 1)]);
    });
}

#[test]
fn descriptors_reach_neighbours_and_failures_reach_all() {
    with_deadline(|| {
        let links = Job::on("aabccc".chars()).links();
        each(&links, |link| {
            let me = link.my_pe();
            for round in 0..3 {
                let mut file = File::from(memfd_create("test", MemfdFlags::CLOEXEC).unwrap());
                file.write_all(&[round, me as u8]).unwrap();
                link.agree_with("offer", NO_FAILURE, Some(file.as_fd()))
                    .unwrap();
                for pe in link.neighbours().filter(|&pe| pe != me) {
                    let (theirs, mut mark) = (link.descriptor_of(pe).unwrap(), [0; 2]);
                    File::from(theirs).read_exact_at(&mut mark, 0).unwrap();
                    assert_eq!(mark, [round, pe as u8]);
                }
            }
            let outcome = link.agree_with("fail", (me == 4).then_some(&"no room"), None);
            assert_eq!(reason(outcome), "PE 4: no room");
            assert!(link.descriptor_of(link.neighbours().start).is_err());
        });
    });
}

#[test]
fn large_values_cross_tcp() {
    with_deadline(|| {
        let value = |pe: u32| vec![pe as u8; 2_000_000];
        each(&Job::on("abc".chars()).links(), |link| {
            assert!(link.gather("step", &value(link.my_pe())).unwrap() == [0, 1, 2].map(value));
        });
    });
}

#[test]
fn strangers_do_not_disturb_a_meeting_and_the_port_closes_after_it() {
    with_deadline(|| {
        let job = Job::on("ab".chars());
        let connect = || TcpStream::connect(job.port()).unwrap();
        thread::scope(|scope| {
            let host = scope.spawn(|| job.meeting(0).attend().unwrap());

            let mut outsider = job.meeting(1);
            outsider.invitation.secret.pop();
            assert_eq!(
                reason(outsider.attend()),
                "this process is not part of the job"
            );
            let mut miscounted = job.meeting(1);
            miscounted.pes = 3;
            assert_eq!(
                reason(miscounted.attend()),
                "PE 1 counts 3 PEs but PE 0 counts 2"
            );
            let garbled = [&4_u64.to_le_bytes()[..], &[0xff; 4]].concat();
            for noise in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xff; 8], &garbled] {
                let mut stranger = connect();
                stranger.write_all(noise).unwrap();
                assert_eq!(stranger.read(&mut [0]).unwrap_or(0), 0, "{noise:?}");
            }
            let mut silent = Vec::from_iter((0..100).map(|_| connect()));
            silent[99].write_all(&[9]).unwrap();

            let _links = (job.meeting(1).attend().unwrap(), host.join().unwrap());
            assert!(TcpStream::connect(job.port()).is_err());
            for mut stranger in silent {
                assert_eq!(stranger.read(&mut [0]).unwrap_or(0), 0);
            }
        });
    });
}

#[test]
fn pes_that_never_arrive_are_named() {
    with_deadline(|| {
        let mut job = Job::on(0..6);
        job.timeout = Some(Duration::from_secs(3));
        for outcome in job.attend([0, 2]) {
            assert_eq!(
                reason(outcome),
                "PEs 1, 3-5 did not join within 3 s (see RUSHMEM_TIMEOUT)"
            );
        }
    });
}

#[test]
fn a_pe_0_that_never_arrives_is_named() {
    with_deadline(|| {
        let mut job = Job::on(0..2);
        job.timeout = Some(Duration::from_millis(300));
        let expected = format!(
            "cannot reach PE 0 at {}: no answer within 0.3 s (see RUSHMEM_TIMEOUT)",
            job.port()
        );
        assert_eq!(reason(job.meeting(1).attend()), expected);
    });
}

#[test]
fn a_lost_pe_is_named_to_all_the_others() {
    with_deadline(|| {
        for (lost, active) in [(0, true), (2, true), (0, false), (2, false)] {
            let mut links = Job::on("aabb".chars()).links();
            each(&links, |link| link.set_active(active).unwrap());
            links.remove(lost);
            let ending = match active {
                true => "ended without finalizing",
                false => "has exited, and this step needs every PE",
            };
            for reason in each(&links, |link| reason(link.gather("step", &()))) {
                let is_named = reason.starts_with(&format!("PE {lost} at 127.0.0.1"));
                assert!(is_named && reason.ends_with(ending), "{reason}");
            }
        }
    });
}

#[test]
fn pe_0_may_leave_as_soon_as_it_has_finalized() {
    with_deadline(|| {
        for _ in 0..50 {
            each(Job::on("aabb".chars()).links(), |link| {
                link.on_stranded(|reason| panic!("{reason}"));
                for active in [true, false, true, false] {
                    link.set_active(active).unwrap();
                }
                if link.my_pe() != 0 {
                    assert!(link.wait_for_hangup(Duration::from_secs(30)));
                }
            });
        }
    });
}

#[test]
fn a_job_of_4096_pes_meets() {
    with_deadline(|| {
        const PES: u32 = 4096;
        let (job, all_done) = (Job::on(0..PES), Barrier::new(PES as usize));
        // The threads of this test hold the other end of every connection too.
        let mut files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        files.current = files.maximum;
        rustix::process::setrlimit(rustix::process::Resource::Nofile, files).unwrap();
        each(0..PES, |pe| {
            let link = job.meeting(pe).attend().unwrap();
            assert_eq!(link.neighbours(), pe..pe + 1);
            let all = link.gather("step", &(pe == 4000)).unwrap();
            all_done.wait();
            assert_eq!(all.iter().position(|&is_it| is_it), Some(4000));
        });
    });
}
