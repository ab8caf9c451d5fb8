//! Tells whether a Python value has changed since it was copied.
//!
//! `==` cannot, since it takes `True` for `1` and ignores the order of keys. A LangGraph thread's messages are all
//! compared in each save, which would take too long in Python.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyList, PyString, PyTuple};

/// A deeper value may be a cycle, and counts as changed.
const DEEPEST: usize = 256;

type Pair<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

/// Whether two values are equal, and of the same types throughout.
#[pyfunction]
pub fn is_same<'py>(one: Bound<'py, PyAny>, other: Bound<'py, PyAny>) -> bool {
    let mut objects = Vec::new();
    is_same_but_for_objects((one, other), DEEPEST, &mut objects)
        && objects.iter().all(|pair| is_same_object(pair).unwrap_or(false))
}

/// Objects are left for later. Their code could let another thread change a dictionary while this goes through it.
fn is_same_but_for_objects<'py>((one, other): Pair<'py>, depth: usize, objects: &mut Vec<Pair<'py>>) -> bool {
    if one.as_ptr() == other.as_ptr() {
        return true;
    }
    if depth == 0 || one.get_type_ptr() != other.get_type_ptr() {
        return false;
    }
    if one.is_exact_instance_of::<PyString>() || one.is_exact_instance_of::<PyInt>() {
        return one.eq(&other).unwrap_or(false);
    }
    let mut is_same = |pair: Pair<'py>| is_same_but_for_objects(pair, depth - 1, objects);
    if let (Ok(one), Ok(other)) = (one.cast_exact::<PyDict>(), other.cast_exact::<PyDict>()) {
        let mut entries = one.iter().zip(other.iter());
        return one.len() == other.len()
            && entries.all(|(one, other)| is_same((one.0, other.0)) && is_same((one.1, other.1)));
    }
    if let (Ok(one), Ok(other)) = (one.cast_exact::<PyList>(), other.cast_exact::<PyList>()) {
        return one.len() == other.len() && one.iter().zip(other.iter()).all(is_same);
    }
    if let (Ok(one), Ok(other)) = (one.cast_exact::<PyTuple>(), other.cast_exact::<PyTuple>()) {
        return one.len() == other.len() && one.iter().zip(other.iter()).all(is_same);
    }
    objects.push((one, other));
    true
}

/// The types within an object show in its `repr`. It fails for an array, whose comparison has no single truth.
fn is_same_object((one, other): &Pair<'_>) -> PyResult<bool> {
    Ok(one.eq(other)? && sorted_repr(one)? == sorted_repr(other)?)
}

/// A copy of a set may list its members in another order.
fn sorted_repr(object: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    let mut bytes = object.repr()?.to_string_lossy().into_owned().into_bytes();
    bytes.sort_unstable();
    Ok(bytes)
}
