//! The terminal, which the Pods of one `set` share: their progress, their risks, and the question whether to go on.

use std::io::{IsTerminal, stderr, stdin};
use std::time::Duration;

use anyhow::bail;
use console::Style;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use tokio::sync::{Mutex, oneshot};

use super::interrupt::Interrupt;
use super::output::say;
use super::risks::REFUSED;
use crate::model::text;
use crate::node::status::risks::Risks;

/// Whether a risky resize may go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Consent {
    Ask,
    /// There is nobody to ask, which is no consent to a deadly risk.
    Silent,
    Given,
    Refused,
}

pub struct Terminal {
    display: MultiProgress,
    /// Whoever prints holds this, so that nothing is printed into a question.
    consent: Mutex<Consent>,
    has_several_pods: bool,
}

impl Terminal {
    pub fn new(yes: bool, pods: usize) -> Self {
        let can_ask = stdin().is_terminal() && stderr().is_terminal();
        let consent = match (yes, can_ask) {
            (true, _) => Consent::Given,
            (false, true) => Consent::Ask,
            (false, false) => Consent::Silent,
        };
        Self { display: MultiProgress::new(), consent: Mutex::new(consent), has_several_pods: pods > 1 }
    }

    pub fn spinner(&self, message: String) -> anyhow::Result<ProgressBar> {
        let spinner = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {wide_msg}")?);
        let spinner = self.display.add(spinner.with_finish(ProgressFinish::AndClear).with_message(message));
        spinner.enable_steady_tick(Duration::from_millis(120));
        Ok(spinner)
    }

    /// Prints a line that stays.
    pub async fn say(&self, line: &str) -> anyhow::Result<()> {
        let _turn = self.consent.lock().await;
        self.display.suspend(|| say(line))
    }

    /// Prints a line where there is no spinner to show it.
    pub async fn say_unless_spinning(&self, line: &str) -> anyhow::Result<()> {
        let _turn = self.consent.lock().await;
        if self.display.is_hidden() { say(line) } else { Ok(()) }
    }

    /// Prints the Pod's risks, and fails unless its resize is to go ahead.
    pub async fn confirm(&self, pod: &str, found: &Risks, interrupt: &Interrupt) -> anyhow::Result<()> {
        let mut consent = self.consent.lock().await;
        let risks = found.all();
        if *consent != Consent::Refused && !interrupt.has_come() && !risks.is_empty() {
            let label = Style::new().for_stderr().yellow().apply_to("Risk");
            for risk in &risks {
                self.display.suspend(|| eprintln!("pod/{pod}: {label}: {}", text::plain(risk, 1000)));
            }
            if *consent == Consent::Ask {
                *consent = self.ask(pod, interrupt).await?;
            }
        }
        if interrupt.has_come() {
            bail!("interrupted.");
        }
        if *consent == Consent::Refused {
            bail!("not confirmed.");
        }
        if *consent == Consent::Silent && !found.deadly.is_empty() {
            bail!(REFUSED);
        }
        Ok(())
    }

    /// A plain yes leaves the next Pod to be asked about.
    async fn ask(&self, pod: &str, interrupt: &Interrupt) -> anyhow::Result<Consent> {
        self.display.clear()?;
        self.display.set_draw_target(ProgressDrawTarget::hidden());
        let choices = if self.has_several_pods { "y/N/all" } else { "y/N" };
        eprint!("Resize pod/{pod} anyway? [{choices}] ");
        let answer = tokio::select! {
            line = read_line() => line,
            () = interrupt.wait() => String::new(),
        };
        if !answer.ends_with('\n') {
            eprintln!();
        }
        self.display.set_draw_target(ProgressDrawTarget::stderr());
        Ok(match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Consent::Ask,
            "a" | "all" => Consent::Given,
            _ => Consent::Refused,
        })
    }
}

/// Empty if nothing can be read. The thread is not the runtime's, which would wait for the read before it ends.
async fn read_line() -> String {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || {
        let mut line = String::new();
        if stdin().read_line(&mut line).is_ok() {
            _ = sender.send(line);
        }
    });
    receiver.await.unwrap_or_default()
}
