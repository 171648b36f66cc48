//! How long to leave a server alone after a connect has failed.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(20);
const LONGEST: Duration = Duration::from_secs(1);

/// The pause after this many failures in a row. It is random in its upper half, so that workers and
/// processes do not come back all at once.
pub(crate) fn pause_after(failures: u32) -> Duration {
    let ceiling = FIRST.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
    ceiling.min(LONGEST).mul_f64(0.5 + fastrand::f64() / 2.0)
}
