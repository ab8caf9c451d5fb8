//! What session events do to a message.

use super::draft::{Draft, Moment};
use super::{
    Answer, MessageKind, Part, Passage, ProviderNotes, Reply, Times, ToolState, ToolStatus, ToolUse,
};
use crate::event::{
    Doc, Json, Key, Object, Opening, SessionEvent, SessionFact, Space, StepEdit, StepEnd, ToolEdit, ToolEnd,
};

impl Draft {
    pub(super) fn of_session(now: Moment, session: &SessionEvent) -> Option<Self> {
        let SessionFact::Open { id, opening } = &session.fact else { return None };
        let kind = match Opening::clone(opening) {
            Opening::Prompt { text, files, agents } => MessageKind::User { text, files, agents },
            Opening::AgentSwitched(agent) => MessageKind::AgentSwitched { agent },
            Opening::ModelSwitched(model) => MessageKind::ModelSwitched { model },
            Opening::ContextUpdated(text) => MessageKind::System { text },
            Opening::Synthetic { session_id, text } => MessageKind::Synthetic { session_id, text },
            Opening::Shell { call_id, command } => {
                MessageKind::Shell { call_id, command, output: String::new() }
            }
            Opening::CompactionStarted { reason } => {
                MessageKind::Compaction { reason, summary: "".into(), recent: String::new(), streaming: true }
            }
            Opening::CompactionEnded { reason, summary, recent } => {
                MessageKind::Compaction { reason, summary: summary.into(), recent, streaming: false }
            }
            Opening::Step { agent, model, snapshot } => {
                let start = snapshot.filter(|start| !start.is_empty());
                let snapshot = start.map(|start| Object::new().put("start", start).into_json());
                Self::assistant(
                    now,
                    Reply { agent: Some(agent), model: Some(model), snapshot, ..Reply::default() },
                )
            }
        };
        let (finished, has_metadata) = match kind {
            MessageKind::Assistant(_) | MessageKind::Compaction { streaming: true, .. } => (false, false),
            MessageKind::Shell { .. } => (false, true),
            MessageKind::System { .. } | MessageKind::Synthetic { .. } => (true, false),
            _ => (true, true),
        };
        let mut draft = Self::new(now, id, kind, finished);
        draft.message.metadata = session.metadata.clone().filter(|_| has_metadata);
        Some(draft)
    }

    #[inline]
    pub(super) fn edit(&mut self, now: Moment, fact: &SessionFact) {
        match (fact, &mut self.message.kind) {
            (SessionFact::Step(_, edit), _) => {
                self.message.changed =
                    self.edit_step(now, edit).map_or(self.message.changed, |()| now.position);
            }
            (SessionFact::ShellEnded { output: ended, .. }, MessageKind::Shell { output, .. }) => {
                output.clone_from(ended);
                self.message.changed = now.position;
                self.finish(now);
            }
            (SessionFact::CompactionDelta { text, .. }, MessageKind::Compaction { summary, .. }) => {
                summary.push(text)
            }
            _ => {}
        }
    }

    /// `None` if the model's words and calls stay as they were.
    #[inline]
    fn edit_step(&mut self, now: Moment, edit: &StepEdit) -> Option<()> {
        let passage = |id: &String| Passage { id: Some(id.clone()), ..Passage::default() };
        match edit {
            StepEdit::Delta { item, text } => {
                self.part(*item)?.passage_mut().filter(|passage| !passage.finished)?.text.push(text);
            }
            StepEdit::TextStarted { id } => {
                self.push(Some(Key::of(Space::Text, id)), Part::Text(passage(id)));
            }
            StepEdit::ReasoningStarted { id, metadata } => {
                let passage = Passage {
                    provider_metadata: metadata.clone(),
                    time: Times::since(now.time),
                    ..passage(id)
                };
                self.push(Some(Key::of(Space::Reasoning, id)), Part::Reasoning(passage));
            }
            StepEdit::PassageEnded { item, text, metadata } => {
                let passage = self.part(*item)?.passage_mut()?;
                passage.text = text.as_str().into();
                passage.provider_metadata = metadata.clone().or(passage.provider_metadata.take());
                passage.finish(now);
            }
            StepEdit::Tool { id, edit } => self.edit_tool(now, id, edit)?,
            StepEdit::Ended(end) => {
                self.finish(now);
                end_step(self.reply()?, end);
                return None;
            }
            StepEdit::Failed(error) => {
                self.fail(now, error);
                return None;
            }
        }
        Some(())
    }

    fn edit_tool(&mut self, now: Moment, id: &str, edit: &ToolEdit) -> Option<()> {
        use ToolStatus::{Pending, Running};
        let key = Key::of(Space::Call, id);
        let new_name = match edit {
            ToolEdit::InputStarted { name } => Some(name),
            ToolEdit::Called { name, .. } if self.part(key).is_none() => Some(name),
            _ => None,
        };
        if let Some(name) = new_name {
            let state = ToolState::new(Pending, Json::string(""));
            let tool = ToolUse::new(id, name, state, Times::since(now.time), now.position);
            self.push(Some(key), Part::Tool(Box::new(tool)));
        }
        let tool = self.part(key)?.tool_mut()?;
        match (edit.clone(), tool.state.status) {
            (ToolEdit::InputStarted { .. }, _) => {}
            (ToolEdit::InputEnded { text }, Pending) => tool.state.input = Json::string(&text),
            (ToolEdit::Called { input, provider, .. }, _) => {
                let (executed, metadata) = (provider.executed, provider.metadata);
                tool.provider = Some(ProviderNotes { executed, metadata, result_metadata: None });
                (tool.state, tool.time.ran, tool.answer) = (running(input), now.time, None);
            }
            (ToolEdit::Progress { structured, content }, Running) => {
                (tool.state.structured, tool.state.content) = (Some(structured), Some(content));
                return None;
            }
            (ToolEdit::Succeeded { structured, content, output_paths, end }, Running) => {
                (tool.state.structured, tool.state.content) = (Some(structured), Some(content));
                tool.state.output_paths = Some(output_paths);
                settle(tool, now, ToolStatus::Completed, end);
            }
            (ToolEdit::Failed { error, end }, status @ (Pending | Running)) => {
                if status == Pending {
                    tool.state = running(Object::new().into_json());
                }
                tool.state.error = Some(error);
                settle(tool, now, ToolStatus::Error, end);
            }
            _ => return None,
        }
        Some(())
    }
}

fn running(input: Json) -> ToolState {
    let structured = Some(Object::new().into_json());
    ToolState { structured, content: Some(Vec::new()), ..ToolState::new(ToolStatus::Running, input) }
}

fn settle(tool: &mut ToolUse, now: Moment, status: ToolStatus, end: ToolEnd) {
    (tool.state.status, tool.state.result) = (status, end.result);
    (tool.time.completed, tool.answer) = (now.time, Some(Answer::at(now.position)));
    let notes = tool.provider.get_or_insert_default();
    notes.executed |= end.provider.executed;
    notes.result_metadata = end.provider.metadata;
}

fn end_step(reply: &mut Reply, end: &StepEnd) {
    (reply.finish, reply.cost, reply.tokens) = (Some(end.finish.clone()), Some(end.cost), Some(end.tokens));
    if end.snapshot.as_ref().is_some_and(|id| !id.is_empty()) || end.files.is_some() {
        let start = |old: &Json| Some(Doc::parse_stored(old.as_str()).ok()?.root().get("start")?.to_json());
        let snapshot = Object::new().put_some("start", reply.snapshot.as_ref().and_then(start));
        let snapshot = snapshot.put_some("end", end.snapshot.as_ref()).put_some("files", end.files.as_ref());
        reply.snapshot = Some(snapshot.into_json());
    }
}

impl Passage {
    /// Only a passage that has a start time gets an end time.
    pub(super) fn finish(&mut self, now: Moment) {
        self.finished = true;
        self.time.completed = self.time.created.and(now.time);
    }
}
