use std::sync::mpsc;
use std::thread;
use std::time::Duration;

pub fn with_deadline(test: fn()) {
    let (done, ended) = mpsc::channel();
    thread::spawn(move || {
        test();
        done.send(())
    });
    ended
        .recv_timeout(Duration::from_secs(180))
        .expect("the test to pass in time");
}
