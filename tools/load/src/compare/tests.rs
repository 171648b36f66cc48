use super::*;
use crate::run::Served;
use crate::{Outcome, Run};

/// Runs whose latencies are `scale` times the usual, each in a mood of its own, as real runs are.
fn group(label: &str, rng: &mut fastrand::Rng, runs: usize, scale: f64) -> Group {
    let mut noise = |size: f64| (size * ((0..4).map(|_| rng.f64()).sum::<f64>() - 2.0)).exp();
    let runs = (0..runs).map(|_| {
        let (mood, count) = (scale * noise(0.1), 200.0 * noise(0.1));
        Run::of_samples(
            (0..count as usize).map(|_| (500.0 * mood * noise(0.3)) as u64).collect::<Vec<_>>(),
        )
    });
    // Pooling is slow, and verdicts need only its counts.
    let runs: Vec<Run> = runs.collect();
    Group { label: label.into(), pooled: runs[0].clone(), runs }
}

fn compare(runs: usize, scale: f64, change: impl Fn(&mut Run)) -> Comparison {
    let rng = &mut fastrand::Rng::with_seed(7);
    let (base, mut new) = (group("A", rng, runs, 1.0), group("B", rng, runs, scale));
    new.runs.iter_mut().for_each(change);
    Comparison::new(vec![base, Group::new("B", new.runs).unwrap()]).unwrap()
}

fn gate(comparison: &Comparison, goal: &str) -> Outcome {
    comparison.gate(&[goal.parse().unwrap()]).unwrap().outcome
}

#[test]
fn a_against_a_is_called_different_at_most_one_time_in_twenty() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let different = (0..300).filter(|trial| {
        let runs = 3 + trial % 4;
        let comparison =
            Comparison::new(vec![group("A", rng, runs, 1.0), group("B", rng, runs, 1.0)]);
        !comparison.unwrap().verdicts()[0].contains("inconclusive")
    });
    let different = different.count();
    assert!(different <= 15, "{different} of 300");
}

#[test]
fn a_real_difference_is_found_and_gated() {
    let slower = compare(6, 1.6, |_| {});
    assert!(slower.verdicts()[0].starts_with("B is worse than A: p50"), "{:?}", slower.verdicts());
    assert_eq!(gate(&slower, "p99<+10%"), Outcome::Missed);
    assert_eq!(gate(&slower, "p99<+60%"), Outcome::Inconclusive);
    assert_eq!(gate(&slower, "p99<+200%"), Outcome::Met);
    assert_eq!(gate(&slower, "rate>-30%"), Outcome::Met);
}

#[test]
fn one_run_a_side_concludes_nothing() {
    let single = compare(1, 1.6, |_| {});
    assert!(single.verdicts()[0].contains("inconclusive"));
    assert_eq!(gate(&single, "p99<+10%"), Outcome::Inconclusive);
}

#[test]
fn a_faster_run_that_fails_requests_does_not_win() {
    let shedding = compare(6, 0.5, |run| run.intervals[0].tally.requests.failed = 50);
    assert!(shedding.verdicts()[0].starts_with("B cannot win"));
    assert_eq!(gate(&shedding, "p99<+10%"), Outcome::Missed);
}

#[test]
fn a_generator_at_its_limit_makes_it_inconclusive() {
    let limited = compare(6, 1.6, |run| run.intervals[0].generator.busy = 1.0);
    assert!(limited.verdicts()[0].contains("inconclusive: the generator was the limit"));
    assert_eq!(gate(&limited, "p99<+10%"), Outcome::Inconclusive);
}

#[test]
fn a_busy_generator_is_no_limit_where_the_server_is_full_too() {
    let limit = |busy| {
        let mut run = Run::of_samples([1_000]);
        run.intervals[0].generator.busy = 1.0;
        let (backend_asked, round) = Default::default();
        run.server = Some(Served {
            backend_asked,
            backend_seen: None,
            cpu_ns_per_request: None,
            busy,
            round,
        });
        run.generator_limit()
    };
    assert!(limit(0.7).is_some() && limit(0.99).is_none());
}

#[test]
fn the_gate_refuses_other_load_settings_but_not_another_host() {
    let goals = ["p99<+10%".parse().unwrap()];
    let wider = compare(2, 1.0, |run| run.settings.as_mut().unwrap().connections = 64);
    assert!(wider.gate(&goals).unwrap_err().to_string().contains("connections 0 against 64"));
    assert!(
        compare(2, 1.0, |run| run.settings.as_mut().unwrap().url = "b".into()).gate(&goals).is_ok()
    );
}
