//! The native half of the Python package: each handle of `chatledger::api` as a Python object.
//!
//! Requests come as JSON in `bytes`, and answers go as JSON in `str`. Whatever may wait does so without the GIL, and
//! no Rust thread ever calls Python. All else is in `python/chatledger/`, which also has this module's types.

mod same;

use std::ffi::OsString;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chatledger::api::{self, ApiError, ErrorKind, handles};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// A server that never reads its warnings must not fill up with them.
const MOST_UNREAD_WARNINGS: usize = 1000;

/// An error on its way to becoming one of the package's exceptions.
struct Failure(ApiError);

type Outcome<T> = Result<T, Failure>;

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(Failure(error): Failure) -> Self {
        let details = serde_json::json!(error).to_string();
        let kind = format!("{:?}", error.kind);
        let exception = Python::attach(|py| {
            let exception = py.import("chatledger._errors")?.call_method1("from_native", (kind, details))?;
            PyResult::Ok(Self::from_value(exception))
        });
        exception.unwrap_or_else(|error| error)
    }
}

fn text(json: &[u8]) -> Result<&str, ApiError> {
    str::from_utf8(json).map_err(ApiError::bad_request)
}

/// A panic has reached its caller as an exception, and leaves these values usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pyclass(frozen, module = "chatledger._native")]
struct Store {
    whole: Arc<WholeStore>,
    /// The segments of its scope, if it is one.
    scope: Vec<String>,
}

/// What a store shares with its scopes, so that closing it closes them.
struct WholeStore {
    /// It is locked only with the GIL held, so never across a `fork()`.
    open: Mutex<Option<chatledger::Store>>,
    warnings: Arc<Mutex<Vec<String>>>,
    /// The process that opened it, or that last began a recording. Only that one can have text queued.
    recording_process: AtomicU32,
}

impl Store {
    fn handle(&self) -> Result<chatledger::Store, ApiError> {
        let closed = || ApiError::new(ErrorKind::Unsupported, "closed", "the store is closed");
        let store = lock(&self.whole.open).clone().ok_or_else(closed)?;
        if self.scope.is_empty() { Ok(store) } else { Ok(store.scope(&self.scope)?) }
    }

    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        request: &[u8],
        call: impl FnOnce(&chatledger::Store, &str) -> Result<T, ApiError> + Send,
    ) -> Outcome<T> {
        let store = self.handle()?;
        Ok(py.detach(move || call(&store, text(request)?))?)
    }
}

#[pymethods]
impl Store {
    #[new]
    fn new(py: Python<'_>, settings: &[u8]) -> Outcome<Self> {
        let warnings = Arc::new(Mutex::new(Vec::new()));
        let unread = warnings.clone();
        let on_warning = move |warning: &str| {
            let mut unread = lock(&unread);
            if unread.len() < MOST_UNREAD_WARNINGS {
                unread.push(warning.to_owned());
            }
        };
        let store = py.detach(|| handles::open(text(settings)?, on_warning))?;
        let whole = WholeStore {
            open: Mutex::new(Some(store)),
            warnings,
            recording_process: std::process::id().into(),
        };
        Ok(Self { whole: Arc::new(whole), scope: Vec::new() })
    }

    fn scope(&self, segments: Vec<String>) -> Outcome<Self> {
        self.handle()?.scope(&segments).map_err(ApiError::from)?;
        Ok(Self { whole: self.whole.clone(), scope: [self.scope.clone(), segments].concat() })
    }

    fn call(&self, py: Python<'_>, operation: &str, request: &[u8]) -> Outcome<String> {
        self.detached(py, request, |store, request| Ok(api::call(store, operation, request)?.json))
    }

    /// It keeps the GIL, which would take longer to get back than the call takes.
    fn call_at_hand(&self, operation: &str, request: &[u8]) -> Option<String> {
        Some(api::call_at_hand(&self.handle().ok()?, operation, text(request).ok()?)?.json)
    }

    fn take_warnings(&self) -> Vec<String> {
        self.whole.warnings.try_lock().map(|mut unread| std::mem::take(&mut *unread)).unwrap_or_default()
    }

    /// Waits until queued text is durable, and leaves the store open for the threads that still use it.
    fn flush(&self, py: Python<'_>) -> Outcome<()> {
        let is_recording_here = self.whole.recording_process.load(Ordering::Relaxed) == std::process::id();
        let Some(store) = lock(&self.whole.open).clone().filter(|_| is_recording_here) else { return Ok(()) };
        Ok(py.detach(|| store.close()).map_err(ApiError::from)?)
    }

    fn close(&self, py: Python<'_>) -> Outcome<()> {
        let Some(store) = lock(&self.whole.open).take() else { return Ok(()) };
        // In a child that never used the store, closing would first open it.
        if self.whole.recording_process.load(Ordering::Relaxed) != std::process::id() {
            py.detach(|| drop(store));
            return Ok(());
        }
        Ok(py.detach(|| store.close()).map_err(ApiError::from)?)
    }

    fn replay(&self, py: Python<'_>, request: &[u8]) -> Outcome<Replay> {
        Ok(Replay(Mutex::new(self.detached(py, request, handles::Replay::new)?)))
    }

    fn read_memo<'py>(&self, py: Python<'py>, request: &[u8]) -> Outcome<Option<(u64, Bound<'py, PyBytes>)>> {
        let memo = self.detached(py, request, |store, request| handles::Memo::new(store, request)?.read())?;
        Ok(memo.map(|(position, bytes)| (position, PyBytes::new(py, &bytes))))
    }

    fn write_memo(&self, py: Python<'_>, request: &[u8], bytes: &[u8]) -> Outcome<()> {
        self.detached(py, request, |store, request| handles::Memo::new(store, request)?.write(bytes.to_vec()))
    }

    fn follow(&self, py: Python<'_>, request: &[u8]) -> Outcome<Follower> {
        Ok(Follower(Mutex::new(self.detached(py, request, handles::Follower::blocking)?)))
    }

    fn changes(&self, py: Python<'_>, request: &[u8]) -> Outcome<Feed> {
        Ok(Feed(Mutex::new(self.detached(py, request, handles::Feed::new)?)))
    }

    fn keep(&self, py: Python<'_>, request: &[u8]) -> Outcome<Keeper> {
        Ok(Keeper(Mutex::new(self.detached(py, request, handles::Keeper::new)?)))
    }

    fn start_run(&self, py: Python<'_>, request: &[u8]) -> Outcome<Run> {
        self.whole.recording_process.store(std::process::id(), Ordering::Relaxed);
        self.detached(py, request, handles::RunHandle::start).map(Run)
    }

    fn record(&self, py: Python<'_>, request: &[u8]) -> Outcome<Recorder> {
        self.whole.recording_process.store(std::process::id(), Ordering::Relaxed);
        self.detached(py, request, handles::StreamHandle::start).map(Recorder)
    }
}

#[pyclass(frozen, module = "chatledger._native")]
struct Replay(Mutex<handles::Replay>);

#[pymethods]
impl Replay {
    fn take_checkpoint(&self) -> Option<String> {
        lock(&self.0).take_checkpoint()
    }

    fn next_page(&self, py: Python<'_>) -> Outcome<Option<String>> {
        Ok(py.detach(|| lock(&self.0).next_page())?)
    }

    fn wants_checkpoint(&self) -> bool {
        lock(&self.0).wants_checkpoint()
    }

    fn save(&self, py: Python<'_>, state: &[u8]) -> Outcome<()> {
        Ok(py.detach(|| lock(&self.0).save(text(state)?))?)
    }
}

#[pyclass(frozen, module = "chatledger._native")]
struct Follower(Mutex<handles::Follower>);

#[pymethods]
impl Follower {
    fn next_page(&self, py: Python<'_>, seconds: f64) -> Outcome<Option<String>> {
        let timeout = Duration::try_from_secs_f64(seconds).map_err(ApiError::bad_request)?;
        Ok(py.detach(|| lock(&self.0).next_page_within(timeout))?)
    }
}

#[pyclass(frozen, module = "chatledger._native")]
struct Feed(Mutex<handles::Feed>);

#[pymethods]
impl Feed {
    fn next_page(&self, py: Python<'_>, seconds: f64) -> Outcome<Option<String>> {
        let timeout = Duration::try_from_secs_f64(seconds).map_err(ApiError::bad_request)?;
        Ok(py.detach(|| lock(&self.0).next_page_within(timeout))?)
    }
}

#[pyclass(frozen, module = "chatledger._native")]
struct Keeper(Mutex<handles::Keeper>);

#[pymethods]
impl Keeper {
    fn next_page(&self, py: Python<'_>, seconds: f64) -> Outcome<String> {
        let timeout = Duration::try_from_secs_f64(seconds).map_err(ApiError::bad_request)?;
        Ok(py.detach(|| lock(&self.0).next_page_within(timeout))?)
    }
}

#[pyclass(frozen, module = "chatledger._native")]
struct Wait(Mutex<Option<handles::Queued>>);

impl Wait {
    fn of(call: Result<Option<handles::Queued>, ApiError>) -> Outcome<Option<Self>> {
        Ok(call?.map(|wait| Self(Mutex::new(Some(wait)))))
    }
}

#[pymethods]
impl Wait {
    fn wait(&self, py: Python<'_>) -> Outcome<()> {
        let Some(wait) = lock(&self.0).take() else { return Ok(()) };
        Ok(py.detach(|| wait.wait())?)
    }
}

#[pyclass(frozen, module = "chatledger._native")]
struct Run(handles::RunHandle);

#[pymethods]
impl Run {
    fn id(&self) -> String {
        self.0.id().to_string()
    }

    fn should_stop(&self) -> bool {
        self.0.should_stop()
    }

    fn call(&self, py: Python<'_>, step: &[u8]) -> Outcome<String> {
        Ok(py.detach(|| self.0.call(text(step)?))?)
    }

    fn text(&self, message_id: &str, text: &str) -> Outcome<Option<Wait>> {
        Wait::of(self.0.text(message_id, text))
    }

    fn reasoning(&self, message_id: &str, text: &str) -> Outcome<Option<Wait>> {
        Wait::of(self.0.reasoning(message_id, text))
    }
}

#[pyclass(frozen, module = "chatledger._native")]
struct Recorder(handles::StreamHandle);

#[pymethods]
impl Recorder {
    fn open(&self, py: Python<'_>, first_chunk: &[u8]) -> Outcome<()> {
        Ok(py.detach(|| self.0.open(text(first_chunk)?))?)
    }

    fn should_stop(&self) -> bool {
        self.0.should_stop()
    }

    fn push(&self, chunk: &[u8]) -> Outcome<Option<Wait>> {
        Wait::of(self.0.push(text(chunk)?))
    }

    fn end(&self, py: Python<'_>, reason: Option<&str>) -> Outcome<String> {
        Ok(py.detach(|| self.0.end(reason))?)
    }
}

#[pyfunction]
fn is_connection_string(place: OsString) -> bool {
    chatledger::Store::is_connection_string(place)
}

#[pyfunction]
fn verify_proof(py: Python<'_>, request: &[u8]) -> Outcome<String> {
    Ok(py.detach(|| api::verify_proof(text(request)?))?)
}

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Store>()?;
    module.add_class::<Replay>()?;
    module.add_class::<Follower>()?;
    module.add_class::<Feed>()?;
    module.add_class::<Keeper>()?;
    module.add_class::<Wait>()?;
    module.add_class::<Run>()?;
    module.add_class::<Recorder>()?;
    module.add_function(wrap_pyfunction!(same::is_same, module)?)?;
    module.add_function(wrap_pyfunction!(verify_proof, module)?)?;
    module.add_function(wrap_pyfunction!(is_connection_string, module)?)
}
