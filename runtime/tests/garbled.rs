//! Settings, tickets and ids that have been garbled are understood or refused, and never crash.

use fastrand::Rng;
use rushmem::{Config, SETTINGS, UniqueId};
use rushmem_ipc::Ticket;

const PIECES: [&str; 22] = [
    "0",
    "1",
    "9",
    "99999999999999999999",
    "-",
    "+",
    ".",
    "e",
    "e400",
    "nan",
    "inf",
    "k",
    "T",
    "s",
    " ",
    "\n",
    "\0",
    ":",
    "@",
    "[",
    "é",
    "İ",
];

fn garble(text: &str, rng: &mut Rng) -> String {
    let mut parts = Vec::from_iter(text.chars().map(String::from));
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=parts.len());
        let end = rng.usize(start..=parts.len().min(start + 4));
        parts.splice(start..end, [PIECES[rng.usize(..PIECES.len())].to_owned()]);
    }
    parts.concat()
}

#[test]
fn a_setting_that_is_refused_is_named() {
    let (mut rng, mut refused) = (Rng::with_seed(1), 0);
    for setting in SETTINGS.iter().cycle().take(20_000) {
        let value = garble(setting.default, &mut rng);
        if let Err(error) = Config::from_env_with(&[(*setting, value)]) {
            assert!(error.to_string().contains(setting.name), "{error}");
            refused += 1;
        }
    }
    assert!((5000..20_000).contains(&refused));
}

#[test]
fn a_ticket_or_id_that_is_accepted_reads_the_same_again() {
    let (mut rng, mut accepted) = (Rng::with_seed(1), 0);
    let ids = [
        UniqueId::local().unwrap().to_string(),
        "rushmem:secret@[::1]:80".into(),
    ];
    for id in ids.iter().cycle().take(20_000) {
        if let Ok(id) = garble(id, &mut rng).parse::<UniqueId>() {
            assert_eq!(UniqueId::from_bytes(&id.to_bytes()).ok(), Some(id));
            accepted += 1;
        }
        if let Ok(ticket) = garble("1:2:rushmem-name:secret", &mut rng).parse::<Ticket>() {
            let text = ticket.to_string();
            assert_eq!(text.parse::<Ticket>().unwrap().to_string(), text);
            accepted += 1;
        }
    }
    assert!(accepted > 1000);
}
