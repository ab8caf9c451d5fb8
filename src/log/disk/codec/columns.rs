//! Stores similar lines as columns: IDs as bytes, times and sequences as differences, and text together.
//!
//! The body is seven lanes:
//!
//! | Lane    | Holds                                                              |
//! |---------|--------------------------------------------------------------------|
//! | shapes  | each distinct shape, with a newline                                |
//! | steps   | for each line its shape's number, then a tag for each of its slots |
//! | random  | the bytes of UUIDs that nothing can compress                       |
//! | crumbs  | a byte for the last two random bits of each version 7 UUID         |
//! | numbers | differences, by column                                             |
//! | lengths | the lengths of texts, by column                                    |
//! | texts   | the texts, by column                                               |
//!
//! In the last three, each column's part follows its length.

use std::io::{self, Write};
use std::ops::Range;

use foldhash::HashMap;

use super::Encoder;
use super::lanes::{Reader, put_difference, put_lane, put_number};
use super::shape::{self, ColumnNumbers, Shape};
use crate::event::{Timestamp, Uuid};

/// The column's previous value again.
const SAME: u8 = 0;
const TEXT: u8 = 1;
/// The difference from the column's previous integer.
const INTEGER: u8 = 2;
/// The difference from the last time in any column.
const TIME: u8 = 3;
/// Its time, likewise, then its 74 random bits.
const UUID_7: u8 = 4;
const UUID: u8 = 5;

const LOW_62: u128 = (1 << 62) - 1;

#[derive(Default)]
struct ColumnWriter<'a> {
    last: &'a [u8],
    last_integer: i64,
    numbers: Vec<u8>,
    lengths: Vec<u8>,
    texts: Vec<u8>,
}

#[derive(Default)]
struct Lanes {
    shapes: Vec<u8>,
    steps: Vec<u8>,
    random: Vec<u8>,
    crumbs: Vec<u8>,
    clock: i64,
}

/// Encodes the lines that end in a newline.
pub(super) fn encode(text: &[u8], zstd: &mut Encoder) -> io::Result<Vec<u8>> {
    let (mut lanes, mut columns, mut column_numbers) =
        (Lanes::default(), Vec::new(), ColumnNumbers::default());
    let (mut shapes, mut shape_numbers) = (Vec::<Shape>::new(), HashMap::<Vec<u8>, usize>::default());
    let (mut current, mut bytes, mut values, mut start) = (0, Vec::new(), Vec::new(), 0);
    for end in memchr::memchr_iter(b'\n', text) {
        let line = &text[std::mem::replace(&mut start, end + 1)..end];
        if shapes.get(current).and_then(|shape| shape.fits(line, &mut values)).is_none() {
            shape::split(line, &mut bytes, &mut values);
            current = *shape_numbers.entry(bytes.clone()).or_insert_with(|| {
                lanes.shapes.extend(bytes.iter().chain(b"\n"));
                shapes.push(Shape::new(&bytes, &mut column_numbers));
                columns.resize_with(column_numbers.len(), ColumnWriter::default);
                shapes.len() - 1
            });
        }
        put_number(&mut lanes.steps, current as u64);
        for (slot, value) in shapes[current].slots.iter().zip(&values) {
            let tag = columns[slot.column].put(&line[value.clone()], &mut lanes);
            lanes.steps.push(tag);
        }
    }
    let by_column = |part: for<'c> fn(&'c ColumnWriter<'_>) -> &'c [u8]| {
        columns.iter().map(part).fold(Vec::new(), |mut lane, part| {
            put_number(&mut lane, part.len() as u64);
            lane.extend(part);
            lane
        })
    };
    let mut body = Vec::new();
    put_lane(&mut body, &lanes.shapes, Some(zstd))?;
    put_lane(&mut body, &lanes.steps, Some(zstd))?;
    put_lane(&mut body, &lanes.random, None)?;
    for lane in
        [lanes.crumbs, by_column(|it| &it.numbers), by_column(|it| &it.lengths), by_column(|it| &it.texts)]
    {
        put_lane(&mut body, &lane, Some(zstd))?;
    }
    Ok(body)
}

impl<'a> ColumnWriter<'a> {
    fn put(&mut self, value: &'a [u8], lanes: &mut Lanes) -> u8 {
        if value == std::mem::replace(&mut self.last, value) {
            SAME
        } else if let Some(uuid) = Uuid::parse(value) {
            let bits = u128::from_be_bytes(*uuid.as_bytes());
            if bits >> 76 & 0xF != 7 {
                lanes.random.extend(uuid.as_bytes());
                return UUID;
            }
            let random = (bits >> 64 & 0xFFF) << 62 | bits & LOW_62;
            put_difference(&mut self.numbers, &mut lanes.clock, (bits >> 80) as i64);
            lanes.random.extend(&random.to_le_bytes()[..9]);
            lanes.crumbs.push((random >> 72) as u8);
            UUID_7
        } else if let Some(time) = Timestamp::parse(value) {
            put_difference(&mut self.numbers, &mut lanes.clock, time.millis());
            TIME
        } else if let Some(integer) = integer(value) {
            put_difference(&mut self.numbers, &mut self.last_integer, integer);
            INTEGER
        } else {
            put_number(&mut self.lengths, value.len() as u64);
            self.texts.extend(value);
            TEXT
        }
    }
}

/// Digits that are the one way to write their number.
fn integer(value: &[u8]) -> Option<i64> {
    let plain = matches!(value, [b'0'] | [b'1'..=b'9', ..])
        && value.len() <= 18
        && value.iter().all(u8::is_ascii_digit);
    plain.then(|| value.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
}

struct ColumnReader<'a> {
    /// Where the previous value is in the text so far.
    last: Range<usize>,
    last_integer: i64,
    numbers: Reader<'a>,
    lengths: Reader<'a>,
    texts: Reader<'a>,
}

/// The text, or `None` unless the body makes exactly `text_bytes` of it.
pub(super) fn decode(body: &[u8], text_bytes: usize) -> Option<Vec<u8>> {
    let mut body = Reader(body);
    let mut lane = || body.lane((text_bytes as u64).saturating_mul(8).saturating_add(64));
    let lanes = [lane()?, lane()?, lane()?, lane()?, lane()?, lane()?, lane()?];
    let [shapes, mut steps, mut random, mut crumbs, mut numbers, mut lengths, mut texts] =
        lanes.each_ref().map(|lane| Reader(lane));
    let mut column_numbers = ColumnNumbers::default();
    let shapes: Vec<_> = shapes
        .0
        .split_inclusive(|byte| *byte == b'\n')
        .map(|it| Shape::new(it, &mut column_numbers))
        .collect();
    let mut columns = Vec::new();
    for _ in 0..column_numbers.len() {
        let [numbers, lengths, texts] = [&mut numbers, &mut lengths, &mut texts]
            .map(|lane| lane.number().and_then(|len| lane.bytes(len)).map(Reader));
        columns.push(ColumnReader {
            last: 0..0,
            last_integer: 0,
            numbers: numbers?,
            lengths: lengths?,
            texts: texts?,
        });
    }
    let (mut text, mut clock) = (Vec::with_capacity(text_bytes.min(1 << 20)), 0);
    while let Some(number) = steps.number() {
        let shape = shapes.get(usize::try_from(number).ok()?)?;
        for slot in &shape.slots {
            text.extend_from_slice(&slot.prefix);
            let (column, start) = (&mut columns[slot.column], text.len());
            match steps.byte()? {
                SAME => text.extend_from_within(column.last.clone()),
                TEXT => text.extend_from_slice(column.texts.bytes(column.lengths.number()?)?),
                INTEGER => write!(text, "{}", column.numbers.difference(&mut column.last_integer)?).ok()?,
                TIME => Timestamp::from_millis(column.numbers.difference(&mut clock)?)?.write(&mut text),
                UUID => write_uuid(&mut text, u128::from_be_bytes(random.bytes(16)?.try_into().ok()?)),
                UUID_7 => {
                    let mut bytes = [0; 16];
                    bytes[..9].copy_from_slice(random.bytes(9)?);
                    bytes[9] = crumbs.byte()?;
                    let (millis, random) =
                        (column.numbers.difference(&mut clock)? as u128, u128::from_le_bytes(bytes));
                    write_uuid(
                        &mut text,
                        millis << 80 | 7 << 76 | (random >> 62) << 64 | 2 << 62 | random & LOW_62,
                    );
                }
                _ => return None,
            }
            column.last = start..Some(text.len()).filter(|len| *len <= text_bytes)?;
        }
        text.extend_from_slice(&shape.suffix);
        if text.len() > text_bytes {
            return None;
        }
    }
    (text.len() == text_bytes).then_some(text)
}

fn write_uuid(text: &mut Vec<u8>, bits: u128) {
    text.extend_from_slice(uuid::Uuid::from_u128(bits).hyphenated().encode_lower(&mut [0; 36]).as_bytes());
}
