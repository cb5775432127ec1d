//! Lane masks against a list of lanes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rushmem_core::LaneMask;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn arithmetic_agrees_with_a_list(bits: u64, shift in 0..64, lane in 0..70_u32) {
        let mask = LaneMask(bits >> shift);
        let lanes: Vec<u32> = (0..64).filter(|lane| mask.0 >> lane & 1 == 1).collect();
        prop_assert_eq!(&mask.lanes().collect::<Vec<_>>(), &lanes);
        prop_assert_eq!(mask.count() as usize, lanes.len());
        prop_assert_eq!(mask.lowest(), *lanes.first().unwrap_or(&64));
        prop_assert_eq!(mask.highest(), *lanes.last().unwrap_or(&u32::MAX));
        prop_assert_eq!(mask.contains(lane), lanes.contains(&lane));
        prop_assert_eq!(mask.below(lane).count() as usize, lanes.iter().filter(|&&l| l < lane).count());
    }
}

#[test]
fn whole_waves_have_every_lane() {
    assert_eq!(
        [0, 32, 64].map(LaneMask::first),
        [0, 0xffff_ffff, u64::MAX].map(LaneMask)
    );
}
