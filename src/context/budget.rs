//! Fits a history to a budget of tokens, by leaving out whole turns at its start.
//!
//! Taking as many turns as fit would move the start at every turn, and each move throws a provider's prompt cache
//! away. Nothing is remembered between calls, so the start must stay put for a reason that each call finds anew:
//!
//! ```text
//! turns begin at    20   24   28   32   36   40   44   48   52   56
//!                        |<---- may be the start ---->|
//!                        all from here fit            half of the budget is still used
//! ```
//!
//! Of the turns that may be the start, it takes the one that holds the roundest position in binary, here 32. That
//! turn stays the roundest until it no longer fits or a rounder one comes up, and either is far off.
//!
//! If not even the last turn fits, it is [shortened](super::long_turn).

use std::borrow::Borrow;
use std::convert::Infallible;

use super::estimate::{Weight, estimator};
use super::history::{Context, Excerpt, Rendering, TurnStart};
use super::long_turn::TurnPlan;
use super::options::ContextOptions;
use super::scale::Scale;
use super::window::Window;
use crate::json::Json;
use crate::projection::{Message, Past, Transcript};

/// The first try reads a message for so many tokens of the budget. Each further try reads twice as many.
const TOKENS_IN_A_LONG_MESSAGE: usize = 500;
const FEWEST_MESSAGES: usize = 16;

impl Context {
    /// The history of a transcript. For a format that is [no target](crate::Provider::is_target) it is empty, and a
    /// repair says so.
    pub fn of(transcript: &Transcript, options: impl Into<ContextOptions>) -> Self {
        let read = |options| {
            let Ok(window) = Window::choose(&transcript.router, &Past::nothing(), options) else {
                unreachable!("a window lacks nothing of a whole conversation")
            };
            let messages = window.slots().iter().filter_map(|slot| transcript.message(*slot)).collect();
            Ok(Excerpt::<&Message> { window: window.masked_by(transcript.masked_by), messages })
        };
        let options = options.into();
        let Ok(context) = fit::<_, Infallible>(options, estimator(options), read);
        context
    }
}

/// The history that the options ask for. `read` gives the messages of a window, with no regard to the budget.
pub(crate) fn fit<M: Borrow<Message>, E>(
    options: ContextOptions,
    count: impl FnMut(&Json) -> Weight,
    mut read: impl FnMut(ContextOptions) -> Result<Excerpt<M>, E>,
) -> Result<Context, E> {
    let Some(budget) = options.max_tokens else { return Ok(read(options)?.render(None).context) };
    let mut scale = Scale::new(count);
    let mut weigh_last = |message_count| {
        let excerpt = read(options.last(message_count))?;
        let weighed = Weighed::on(&mut scale, excerpt.render(None));
        Ok((excerpt, weighed))
    };

    // Reading goes back until there is too much, and the start of a turn to cut at.
    let most_messages = options.last.unwrap_or(usize::MAX);
    let mut messages = (budget / TOKENS_IN_A_LONG_MESSAGE).max(FEWEST_MESSAGES).min(most_messages);
    let (mut excerpt, mut weighed) = weigh_last(messages)?;
    while excerpt.window.is_cut
        && messages < most_messages
        && (weighed.total() <= budget || weighed.turns().is_empty())
    {
        messages = messages.saturating_mul(2).min(most_messages);
        (excerpt, weighed) = weigh_last(messages)?;
    }
    if weighed.total() <= budget {
        return Ok(weighed.rendering.context);
    }

    // Signed thinking is dropped from a history that is cut, so the turns must be weighed in such a one.
    if !excerpt.window.is_cut
        && let Some(second) = weighed.turns().get(1)
    {
        (excerpt, weighed) = weigh_last(second.message_count)?;
    }
    // What precedes a turn can change how it is sent, so the choice is weighed once more.
    let start = weighed.steady_start(budget);
    let later_turns = weighed.rendering.turns.split_off(start);
    for turn in later_turns {
        (excerpt, weighed) = weigh_last(turn.message_count)?;
        if weighed.total() <= budget {
            break;
        }
    }

    if weighed.total() > budget {
        let mut weigh = |plan: TurnPlan| Weighed::on(&mut scale, excerpt.render(Some(&plan)));
        let plan = TurnPlan::fitting(budget, weighed.rendering.step_count, |plan| weigh(plan).total());
        weighed = weigh(plan);
    }
    Ok(weighed.rendering.context)
}

struct Weighed {
    rendering: Rendering,
    /// For each message, and last for the end.
    tokens_before: Vec<usize>,
}

impl Weighed {
    fn on(scale: &mut Scale<impl FnMut(&Json) -> Weight>, mut rendering: Rendering) -> Self {
        let tokens_before = scale.tokens_before(&rendering);
        rendering.context.tokens = tokens_before.last().copied();
        Self { rendering, tokens_before }
    }

    fn total(&self) -> usize {
        self.tokens_before[self.rendering.context.messages.len()]
    }

    fn turns(&self) -> &[TurnStart] {
        &self.rendering.turns
    }

    /// The number of the turn to start at. It is the last one if not even that fits.
    fn steady_start(&self, budget: usize) -> usize {
        let turns = self.turns();
        let room = budget.saturating_sub(self.tokens_before[self.rendering.preamble_len]);
        let tokens_from = |turn: &TurnStart| self.total() - self.tokens_before[turn.index];
        let oldest =
            turns.partition_point(|turn| tokens_from(turn) > room).min(turns.len().saturating_sub(1));
        let end = turns.partition_point(|turn| tokens_from(turn) >= room / 2);
        // The highest bit that changes between two positions tells how round the roundest one between them is.
        let roundness = |number: &usize| {
            let next = turns.get(number + 1)?;
            (turns[*number].position.previous().get() ^ next.position.previous().get()).checked_ilog2()
        };
        (oldest..end).max_by_key(roundness).unwrap_or(oldest)
    }
}
