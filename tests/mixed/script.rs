//! Chooses steps at random, so that most make sense and many meet in one conversation.

use fastrand::Rng;

use crate::model::{Chat, Model};
use crate::step::*;

/// With more conversations than this, no new ones are begun, though forks are.
const CHATS: usize = 6;

pub struct Script {
    pub rng: Rng,
    last_number: Number,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), last_number: 0 }
    }

    /// The steps of each worker.
    pub fn round(&mut self, model: &Model, workers: usize) -> Vec<Vec<Step>> {
        // It erases the conversations that it finds, so it is no single step beside writes that begin others.
        if self.rng.u8(..40) == 0 {
            let forget = Step { scope: Some(self.scope()), action: Action::EraseAll };
            return [forget]
                .into_iter()
                .chain((1..workers).map(|_| self.upkeep(model)))
                .map(|it| vec![it])
                .collect();
        }
        let busy = self.chat(model);
        let lane = |_| {
            let mut expected = model.clone();
            let step = |_| {
                let id = if self.rng.u8(..3) > 0 { busy.clone() } else { self.chat(&expected) };
                let step = self.step(model, &expected, id);
                expected.take(&step);
                step
            };
            (0..4).map(step).collect()
        };
        let mut lanes: Vec<Vec<Step>> = (0..workers).map(lane).collect();
        // A cancellation asks the runs that it finds, so it is no single step beside the start of another.
        let actions = Vec::from_iter(lanes.iter().flatten().map(|step| step.action.clone()));
        for step in lanes.iter_mut().flatten() {
            if let Action::Write(id, Write::StartRun(_)) = &step.action
                && actions.contains(&Action::Write(id.clone(), Write::Cancel))
            {
                step.action = Action::Read(id.clone());
            }
        }
        lanes
    }

    fn number(&mut self) -> Number {
        self.last_number += 1;
        self.last_number
    }

    fn scope(&mut self) -> String {
        self.rng.choice(SCOPES).unwrap().into()
    }

    fn chat(&mut self, model: &Model) -> String {
        let known = match self.rng.u8(..12) {
            0 => self.rng.choice(&model.used),
            1..4 if model.chats.len() < CHATS => None,
            _ => self.rng.choice(model.chats.keys()),
        };
        known.cloned().unwrap_or_else(|| format!("{}/c{}", self.scope(), self.number()))
    }

    fn step(&mut self, before_round: &Model, model: &Model, id: String) -> Step {
        let own = id.split('/').next().unwrap().to_owned();
        let mut scope = self.rng.bool().then(|| own.clone());
        let chat = model.chats.get(&id).cloned().unwrap_or_default();
        let action = match self.rng.u8(..100) {
            0..60 => Action::Write(id, self.write(&chat)),
            60..65 => Action::Read(id),
            65..71 if model.chats.len() < 2 * CHATS => {
                let leaves_scope = own == SCOPES[0] && scope.is_none() && self.rng.bool();
                let child = format!("{}/f{}", if leaves_scope { SCOPES[1] } else { &own }, self.number());
                // With no position it first reads the end, and a scope may redact between that and its leaving.
                let at =
                    self.rng.choice(chat.past.keys()).copied().filter(|_| leaves_scope || self.rng.bool());
                Action::Fork { parent: id, at, child }
            }
            65..74 => Action::Delete(id),
            74 | 75 => Action::Erase { id, with_forks: self.rng.bool() },
            // A redaction searches, so it is no single step beside the write of its own word.
            76..82 => {
                let near = before_round.views(Some(&own)).remove(&id).map(|view| view.words);
                let words = near.filter(|_| self.rng.bool()).unwrap_or_else(|| before_round.words());
                Action::Redact(self.rng.choice(words).unwrap_or_default())
            }
            _ => return self.upkeep(model),
        };
        if matches!(action, Action::Redact(_)) && self.rng.bool() {
            scope = None;
        }
        Step { scope, action }
    }

    fn write(&mut self, chat: &Chat) -> Write {
        let number = self.number();
        let key = self.rng.choice(["title", "user"]).unwrap().to_owned();
        let run = self.rng.choice(&chat.runs);
        let message = chat.messages.iter().rev().nth(self.rng.usize(..4));
        match (self.rng.u8(..32), run, message) {
            (0..13, Some((id, run)), _) => Write::InRun(
                *id,
                match run.reply {
                    None => RunWrite::StartReply,
                    Some(Progress::Streaming) if self.rng.u8(..4) > 0 => RunWrite::Stream(number),
                    Some(Progress::Streaming) => RunWrite::FinishReply,
                    Some(_) => RunWrite::Complete,
                },
            ),
            (0..6, None, _) => Write::StartRun(number),
            (13 | 14, Some(_), _) => Write::Cancel,
            (15, Some(_), _) => Write::Recover,
            (16, _, Some(message)) => Write::Rewind(message.id),
            (17, _, Some(message)) => Write::Hide(message.id),
            (18, _, Some(_)) => Write::Pop,
            (19 | 20, _, Some(message)) if !message.is_streamed => {
                Write::Replace { message: message.id, role: message.role, by: number }
            }
            (21 | 22, ..) => Write::Label(key, number),
            (23 | 24, ..) => Write::SetState(key, number),
            _ => Write::Say(if self.rng.bool() { Role::User } else { Role::Assistant }, number),
        }
    }

    /// A step that changes no conversation.
    fn upkeep(&mut self, model: &Model) -> Step {
        match self.rng.u8(..24) {
            0..6 => Action::Sync.into(),
            6 => Step { scope: Some(SCOPES[2].into()), action: Action::Sync },
            7..11 => Action::Tables.into(),
            11 | 12 => Action::Compact.into(),
            13 => Action::Rebuild.into(),
            14 => Action::Reopen.into(),
            15 => Action::Backup.into(),
            16 => Action::Verify.into(),
            17 => Action::VerifyCopy.into(),
            18 if model.key.is_some() => Action::Rekey(self.rng.u8(..KEYS)).into(),
            _ => Step { scope: self.rng.bool().then(|| self.scope()), action: Action::Browse },
        }
    }
}
