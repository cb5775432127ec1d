//! `member PART` is one PE of a job that something else launches. It prints a line once it is in.
//!
//! With `MEMBER="PE PES"` it joins by unique id: PE 0 prints the id, and the others read it from
//! `MEMBER_ID`. The PE named in `MEMBER_ABSENT` exits at once.

use std::error::Error;
use std::io::{self, Write};
use std::time::Duration;
use std::{env, process, thread};

use rushmem::{Cmp, Config, DeviceKind, Job, Launcher, UniqueId};
use rushmem_bootstrap::{Method, Options};

type Outcome = Result<(), Box<dyn Error>>;

fn main() {
    if let Err(error) = play(&env::args().nth(1).unwrap_or_default()) {
        fail(&error.to_string());
    }
}

fn fail(reason: &str) {
    let _ = io::stderr().write_all(format!("member: {reason}\n").as_bytes());
    process::exit(1)
}

fn play(part: &str) -> Outcome {
    let launchers_number = env::var("PMI_RANK").or(env::var("PMIX_RANK"));
    if launchers_number.is_ok() && launchers_number == env::var("MEMBER_ABSENT") {
        return Ok(());
    }
    if let Some((pe, pes)) = env::var("MEMBER").unwrap_or_default().split_once(' ') {
        join(pe.parse()?, pes.parse()?)?;
    }
    let config = Config::from_env()?.device(DeviceKind::Host);
    match part {
        "ring" => {
            config.run(pass_a_token)?;
            let (pe, pes) = config.run(pass_a_token)?;
            // Long enough for PE 0 to be gone, which must not matter any more.
            thread::sleep(Duration::from_millis(200) * pe.min(1));
            println!("{pe} of {pes}, launched: {}", rushmem::launched());
            Ok(())
        }
        "idle" => {
            let job = config.init()?;
            println!("{} of {}", job.my_pe(), job.n_pes());
            loop {
                thread::park();
            }
        }
        "global-exit" => exit_globally(&config.init()?),
        "chatter" => chatter(&config.init()?),
        "launch-ring" => {
            let outcome = Launcher::new(2, env::current_exe()?, ["ring"]).run(|_| ())?;
            outcome
                .failure
                .map_or(Ok(()), |failure| Err(failure.into()))
        }
        "launch-global-exit" => {
            let arguments = [
                "global-exit".to_owned(),
                env::args().nth(2).unwrap_or_default(),
            ];
            let outcome = Launcher::new(3, env::current_exe()?, arguments).run(fail)?;
            process::exit(outcome.status.into())
        }
        "link" => use_only_the_link(false),
        "idle-link" => use_only_the_link(true),
        _ => Err("no such part".into()),
    }
}

fn join(pe: u32, pes: u32) -> Outcome {
    let id = match env::var("MEMBER_ID") {
        Ok(text) => UniqueId::from_bytes(&text.parse::<UniqueId>()?.to_bytes())?,
        Err(_) => UniqueId::new().inspect(|id| println!("{id}"))?,
    };
    Ok(rushmem::join(&id, pe, pes)?)
}

fn pass_a_token(job: &Job) -> Result<(u32, u32), rushmem::Error> {
    let (shmem, token) = (job.ctx()?, job.alloc_zeroed::<u32>(1)?);
    let (me, pes) = (job.my_pe(), job.n_pes());
    shmem.p(token.at(0), me + 1, (me + 1) % pes);
    let previous = (me + pes - 1) % pes;
    assert_eq!(shmem.wait_until(token.at(0), Cmp::Ne, 0), previous + 1);
    Ok((me, pes))
}

/// Passes a token round the ring for ever, with puts that nobody waits to complete.
fn chatter(job: &Job) -> Outcome {
    let (shmem, token) = (job.ctx()?, job.alloc_zeroed::<u64>(1)?);
    for lap in 1.. {
        shmem.p(token.at(0), lap, (job.my_pe() + 1) % job.n_pes());
        shmem.wait_until(token.at(0), Cmp::Ge, lap);
        if lap == 10 {
            println!("{} over {}", job.my_pe(), job.transport());
        }
    }
    Ok(())
}

/// The last PE ends the job with the next argument, while the others wait in different ways.
fn exit_globally(job: &Job) -> Outcome {
    let (status, cell) = (env::args().nth(2), job.alloc_zeroed::<u32>(1)?);
    print!("unflushed {}", job.my_pe());
    job.barrier_all()?;
    match job.n_pes() - 1 - job.my_pe() {
        0 => job.global_exit(status.unwrap_or_default().parse()?),
        1 => drop(job.gather(&())?),
        _ => _ = job.ctx()?.wait_until(cell.at(0), Cmp::Ne, 0),
    }
    Err("this PE went on".into())
}

/// Start-up with no transport, so that only the link can notice a failure.
fn use_only_the_link(stays: bool) -> Outcome {
    let seconds = env::var("RUSHMEM_TIMEOUT").ok();
    let link = Method::detect().connect(&Options {
        timeout: seconds.and_then(|seconds| seconds.parse().ok().map(Duration::from_secs)),
        interface: env::var("RUSHMEM_INTERFACE").ok(),
        meeting_port: None,
    })?;
    link.on_stranded(fail);
    link.set_active(true)?;
    let me = link.my_pe();
    assert!(link.gather("count", &me)?.into_iter().eq(0..link.n_pes()));
    let (neighbours, place) = (link.neighbours(), link.place_on_machine());
    println!("{me} among {neighbours:?} at {place:?}");
    while stays && !link.wait_for_hangup(Duration::from_secs(1)) {}
    Ok(link.set_active(false)?)
}
