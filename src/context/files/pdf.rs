//! Counts the pages of a PDF by the objects that say `/Type /Page`. One that a revision replaced counts again.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use memchr::memmem;

/// Object streams are inflated to at most this many times the file's size, all together.
const MOST_INFLATION: usize = 32;

pub(super) fn pages(pdf: &[u8]) -> usize {
    let mut pages = page_objects(pdf);
    let mut room = pdf.len().saturating_mul(MOST_INFLATION);
    // Since PDF 1.5, objects may be packed into compressed streams.
    let mut rest = pdf;
    while let Some(stream) = after(rest, b"/ObjStm").and_then(|rest| after(rest, b"stream")) {
        let mut decoder = ZlibDecoder::new(stream.trim_ascii_start());
        let mut objects = Vec::new();
        // What precedes an error still counts.
        let _ = decoder.by_ref().take(room as u64).read_to_end(&mut objects);
        room -= objects.len();
        pages += page_objects(&objects);
        rest = decoder.into_inner();
    }
    // Encryption hides those objects. But a page that shows anything has a stream.
    if pages == 0 { memmem::find_iter(pdf, b"endstream").count() } else { pages }
}

fn page_objects(objects: &[u8]) -> usize {
    let is_page = |start: &usize| {
        let rest = objects[start + b"/Type".len()..].trim_ascii_start().strip_prefix(b"/Page");
        rest.is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
    };
    memmem::find_iter(objects, b"/Type").filter(is_page).count()
}

fn after<'a>(bytes: &'a [u8], word: &[u8]) -> Option<&'a [u8]> {
    memmem::find(bytes, word).map(|start| &bytes[start + word.len()..])
}
