//! The PMI-1 wire protocol: lines of `key=value` words over a socket that the launcher left open.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, send, sockopt};

use crate::exchange::{Ending, Member, Store};
use crate::variable::{Variable, pe_and_pes};
use crate::{Error, mpi};

pub(crate) const DESCRIPTOR: Variable = Variable("PMI_FD");

const LONGEST_LINE: u64 = 4096;

/// An MPI library may have finalized first, and then no answer comes.
const FINALIZE_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Pmi {
    socket: UnixStream,
    member: Member,
}

impl Pmi {
    /// Sends `cmd=REQUEST`, and returns the answer if it is `cmd=EXPECTED` and reports success.
    fn ask(&mut self, request: &str, expected: &str) -> Result<String, Error> {
        let command = request.split(' ').next().unwrap_or_default();
        let failed = |reason: &dyn Display| Error::failed(format!("do PMI's {command}"), reason);
        let answer = self.converse(format!("cmd={request}\n").as_bytes());
        let answer = answer.map_err(|error| failed(&error))?;
        match (field(&answer, "cmd"), field(&answer, "rc")) {
            (Some(kind), None | Some("0")) if kind == expected => Ok(answer),
            _ if answer.is_empty() => Err(failed(&"the launcher has hung up")),
            _ => Err(failed(&format!("the launcher said {:?}", answer.trim()))),
        }
    }

    fn ask_for(&mut self, name: &str, request: &str, expected: &str) -> Result<String, Error> {
        let answer = self.ask(request, expected)?;
        let missing = || Error::failed("use PMI", format_args!("no {name} is in {answer:?}"));
        field(&answer, name).map(str::to_owned).ok_or_else(missing)
    }

    fn converse(&self, mut line: &[u8]) -> io::Result<String> {
        while !line.is_empty() {
            line = &line[retry_on_intr(|| send(&self.socket, line, SendFlags::NOSIGNAL))?..];
        }
        // The launcher speaks only when asked, so nothing is read beyond the line.
        let mut answer = String::new();
        BufReader::new((&self.socket).take(LONGEST_LINE)).read_line(&mut answer)?;
        Ok(answer)
    }
}

fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = line.split_whitespace().filter_map(|w| w.split_once('='));
    fields.find_map(|(key, value)| (key == name).then_some(value))
}

/// A duplicate, because an MPI library closes the original when it finalizes.
fn duplicate_socket() -> Result<UnixStream, Error> {
    let number = DESCRIPTOR.number(0..=i32::MAX as u32)? as i32;
    // SAFETY: touches no memory, and fails if the number is not an open descriptor.
    let duplicate = unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) };
    // SAFETY: the duplicate is new, so nothing else owns it.
    let duplicate = (duplicate >= 0).then(|| unsafe { OwnedFd::from_raw_fd(duplicate) });
    let socket = duplicate.filter(|duplicate| sockopt::socket_type(duplicate).is_ok());
    socket.map(UnixStream::from).ok_or_else(|| {
        DESCRIPTOR.invalid("that is not an open socket; a wrapper may have closed it")
    })
}

impl Store for Pmi {
    const NAME: &str = "PMI";

    fn open() -> Result<(Self, Member), Error> {
        let socket = duplicate_socket()?;
        let (pe, pes) = pe_and_pes(Variable("PMI_RANK"), Variable("PMI_SIZE"))?;
        let job = String::new();
        let member = Member { job, pe, pes };
        let mut pmi = Self { socket, member };
        // Slurm takes no second greeting.
        if !mpi::has_started() {
            pmi.ask("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        }
        pmi.member.job = pmi.ask_for("kvsname", "get_my_kvsname", "my_kvsname")?;
        let member = pmi.member.clone();
        Ok((pmi, member))
    }

    fn put(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let Member { job, pe, .. } = &self.member;
        let request = format!("put kvsname={job} key={key}-{pe} value={value}");
        self.ask(&request, "put_result").map(drop)
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.ask("barrier_in", "barrier_out").map(drop)
    }

    fn get(&mut self, pe: u32, key: &str) -> Result<String, Error> {
        let request = format!("get kvsname={} key={key}-{pe}", self.member.job);
        self.ask_for("value", &request, "get_result")
    }

    fn finalize(mut self, ending: Ending) {
        // The launcher hangs up on the first farewell, which must therefore be MPI's.
        if ending == Ending::Orderly && mpi::has_started() {
            return;
        }
        let _ = self.socket.set_read_timeout(Some(FINALIZE_PATIENCE));
        let _ = self.ask("finalize", "finalize_ack");
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn random_answers_give_their_value_or_an_error() {
        let words = [
            "cmd=get_result",
            "cmd=",
            "rc=0",
            "rc=-1",
            "value=7",
            "value",
            "=",
            "\0",
            "é",
        ];
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let said = Vec::from_iter((0..rng.usize(..6)).map(|_| words[rng.usize(..words.len())]));
            let mut answer = said.join(" ").into_bytes();
            let is_garbled = rng.u8(..4) == 0;
            if is_garbled {
                answer.extend((0..rng.usize(..2 * LONGEST_LINE as usize)).map(|_| rng.u8(11..)));
            }
            let (socket, mut launcher) = UnixStream::pair().unwrap();
            launcher.write_all(&answer).unwrap();
            launcher.shutdown(std::net::Shutdown::Write).unwrap();
            let (job, pe, pes) = (String::new(), 0, 1);
            let member = Member { job, pe, pes };
            let value = Pmi { socket, member }.get(0, "key");
            let first = |key: &str| said.iter().copied().find(|word| word.starts_with(key));
            let is_good = first("cmd=") == Some("cmd=get_result")
                && first("rc=") != Some("rc=-1")
                && first("value=").is_some();
            accepted += usize::from(value.is_ok());
            if !is_garbled {
                assert_eq!(value.ok().as_deref(), is_good.then_some("7"), "{said:?}");
            }
        }
        assert!(accepted > 50);
    }
}
