use ping_pong_kernel::ping_pong;
use rushmem::{Error, Shape};

const ROUNDS: u32 = 100_000;

fn main() -> Result<(), Error> {
    rushmem::run(|job| {
        assert!(job.n_pes() >= 2, "start me with `rushmem run -n 2`");
        let kernels = job.load(rushmem::kernels!("ping-pong-kernel"))?;
        let (ball, ticks) = (job.alloc_zeroed(1)?, job.alloc_zeroed(1)?);
        kernels.run(Shape::new(1, 1), ping_pong(ball.at(0), ROUNDS, ticks.all()))?;
        if job.my_pe() == 0 {
            let ticks = job.read(ticks.all())?[0] as f64 / f64::from(ROUNDS);
            let micros = ticks * 1e6 / job.properties().ticks_per_second as f64;
            println!("{micros:.2} us a round trip on {}", job.device());
        }
        Ok(())
    })
}
