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

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use foldhash::HashMap;

use super::compression::Compressor;
use super::lanes::{LaneReader, put_counted, put_difference, put_lane, put_number, put_plain_lane};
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

/// The parts of a version 7 UUID: 48 bits of time, the version, 12 random bits, the variant, and 62 random bits.
struct Uuid7 {
    millis: i64,
    /// All 74 random bits.
    random: u128,
}

impl Uuid7 {
    const LOW_62: u128 = (1 << 62) - 1;

    fn split(uuid: &Uuid) -> Option<Self> {
        let bits = u128::from_be_bytes(*uuid.as_bytes());
        let random = (bits >> 64 & 0xFFF) << 62 | bits & Self::LOW_62;
        (bits >> 76 & 0xF == 7).then_some(Self { millis: (bits >> 80) as i64, random })
    }

    fn join(&self) -> u128 {
        (self.millis as u128) << 80
            | 7 << 76
            | (self.random >> 62) << 64
            | 2 << 62
            | self.random & Self::LOW_62
    }
}

#[derive(Default)]
struct ColumnWriter<'a> {
    last: &'a [u8],
    last_integer: i64,
    numbers: Vec<u8>,
    lengths: Vec<u8>,
    texts: Vec<u8>,
}

/// What all columns share.
#[derive(Default)]
struct SharedWriter {
    random: Vec<u8>,
    crumbs: Vec<u8>,
    clock: i64,
}

/// The distinct shapes of a block's lines so far.
#[derive(Default)]
struct Shapes {
    lane: Vec<u8>,
    list: Vec<Shape>,
    numbers: HashMap<Vec<u8>, usize>,
    columns: ColumnNumbers,
    /// The number of the last line's shape, which the next line most likely has too.
    current: usize,
    scratch: Vec<u8>,
}

impl Shapes {
    /// Gives the number of a line's shape, and writes where its values are.
    fn number_of(&mut self, line: &[u8], values: &mut Vec<Range<usize>>) -> usize {
        if self.list.get(self.current).is_some_and(|shape| shape.fits(line, values)) {
            return self.current;
        }
        shape::split(line, &mut self.scratch, values);
        if let Some(&known) = self.numbers.get(&self.scratch) {
            self.current = known;
        } else {
            self.current = self.list.len();
            self.numbers.insert(self.scratch.clone(), self.current);
            self.list.push(Shape::new(&self.scratch, &mut self.columns));
            self.lane.extend(&self.scratch);
            self.lane.push(b'\n');
        }
        self.current
    }
}

/// The seven lanes of a block, not compressed.
pub(super) struct Lanes<'a>([Cow<'a, [u8]>; 7]);

impl Lanes<'_> {
    /// Takes the lines that end in a newline.
    pub fn of(text: &[u8]) -> Self {
        let mut shapes = Shapes::default();
        let mut steps = Vec::new();
        let mut shared = SharedWriter::default();
        let mut columns = Vec::new();
        let mut values = Vec::new();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text) {
            let line = &text[start..end];
            start = end + 1;
            let number = shapes.number_of(line, &mut values);
            columns.resize_with(shapes.columns.len(), ColumnWriter::default);
            put_number(&mut steps, number as u64);
            for (slot, value) in shapes.list[number].slots.iter().zip(&values) {
                steps.push(columns[slot.column].put(&line[value.clone()], &mut shared));
            }
        }

        let mut numbers = Vec::new();
        let mut lengths = Vec::new();
        let mut texts = Vec::new();
        for column in &columns {
            put_counted(&mut numbers, &column.numbers);
            put_counted(&mut lengths, &column.lengths);
            put_counted(&mut texts, &column.texts);
        }
        Self([shapes.lane, steps, shared.random, shared.crumbs, numbers, lengths, texts].map(Cow::Owned))
    }

    pub fn compress(&self, zstd: &mut Compressor) -> io::Result<Vec<u8>> {
        let [shapes, steps, random, others @ ..] = &self.0;
        let mut body = Vec::new();
        put_lane(&mut body, shapes, zstd)?;
        put_lane(&mut body, steps, zstd)?;
        put_plain_lane(&mut body, random);
        for lane in others {
            put_lane(&mut body, lane, zstd)?;
        }
        Ok(body)
    }
}

impl<'a> ColumnWriter<'a> {
    /// Stores a value, and gives its tag.
    fn put(&mut self, value: &'a [u8], shared: &mut SharedWriter) -> u8 {
        if value == self.last {
            return SAME;
        }
        self.last = value;
        if let Some(uuid) = Uuid::parse(value) {
            let Some(Uuid7 { millis, random }) = Uuid7::split(&uuid) else {
                shared.random.extend(uuid.as_bytes());
                return UUID;
            };
            put_difference(&mut self.numbers, &mut shared.clock, millis);
            // The last two bits go to a lane of their own, where compression gets back the six that they waste.
            shared.random.extend(&random.to_le_bytes()[..9]);
            shared.crumbs.push((random >> 72) as u8);
            UUID_7
        } else if let Some(time) = Timestamp::parse(value) {
            put_difference(&mut self.numbers, &mut shared.clock, time.millis());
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
    /// Where its previous slot is in the text so far, with the prefix.
    last: Option<Range<usize>>,
    last_integer: i64,
    numbers: LaneReader<'a>,
    lengths: LaneReader<'a>,
    texts: LaneReader<'a>,
}

struct SharedReader<'a> {
    random: LaneReader<'a>,
    crumbs: LaneReader<'a>,
    clock: i64,
    times: TimeWriter,
}

/// The text, or `None` unless the body makes exactly `text_bytes` of it.
pub(super) fn decode(body: &[u8], text_bytes: usize) -> Option<Vec<u8>> {
    // No lane of a true body is this long, so a false length gets no memory.
    let most_lane_bytes = (text_bytes as u64).saturating_mul(8).saturating_add(64);
    let mut body = LaneReader(body);
    let mut lane = || body.lane(most_lane_bytes);
    Lanes([lane()?, lane()?, lane()?, lane()?, lane()?, lane()?, lane()?]).text(text_bytes)
}

impl Lanes<'_> {
    /// `None` unless the lanes make exactly `text_bytes` of text.
    pub fn text(&self, text_bytes: usize) -> Option<Vec<u8>> {
        let [shapes, mut steps, random, crumbs, mut numbers, mut lengths, mut texts] =
            self.0.each_ref().map(|lane| LaneReader(lane));

        let mut column_numbers = ColumnNumbers::default();
        let shapes = shapes.0.split_inclusive(|byte| *byte == b'\n');
        let shapes: Vec<_> = shapes.map(|shape| Shape::new(shape, &mut column_numbers)).collect();
        let mut columns = Vec::with_capacity(column_numbers.len());
        for _ in 0..column_numbers.len() {
            columns.push(ColumnReader {
                last: None,
                last_integer: 0,
                numbers: LaneReader(numbers.counted()?),
                lengths: LaneReader(lengths.counted()?),
                texts: LaneReader(texts.counted()?),
            });
        }

        let mut shared = SharedReader { random, crumbs, clock: 0, times: TimeWriter::default() };
        let mut text = Output { bytes: Vec::with_capacity(text_bytes.min(1 << 20)), repeated: 0..0 };
        while let Some(number) = steps.number() {
            let shape = shapes.get(usize::try_from(number).ok()?)?;
            for slot in &shape.slots {
                columns[slot.column].write_slot(shape.prefix(slot), steps.byte()?, &mut shared, &mut text)?;
                if text.len() > text_bytes {
                    return None;
                }
            }
            text.end().extend_from_slice(shape.suffix());
            if text.len() > text_bytes {
                return None;
            }
        }
        (text.len() == text_bytes).then_some(text.bytes)
    }
}

/// Text that is being decoded. Most of a line repeats an earlier one, and is copied from there in few pieces.
struct Output {
    bytes: Vec<u8>,
    /// The earlier bytes that come next, and are not copied yet.
    repeated: Range<usize>,
}

impl Output {
    fn len(&self) -> usize {
        self.bytes.len() + self.repeated.len()
    }

    #[inline(always)]
    fn repeat(&mut self, earlier: Range<usize>) {
        if self.repeated.end == earlier.start && earlier.end <= self.bytes.len() {
            self.repeated.end = earlier.end;
        } else {
            self.end();
            self.repeated = earlier;
        }
    }

    /// Where new bytes go.
    #[inline(always)]
    fn end(&mut self) -> &mut Vec<u8> {
        if !self.repeated.is_empty() {
            self.bytes.extend_from_within(std::mem::take(&mut self.repeated));
        }
        &mut self.bytes
    }
}

impl ColumnReader<'_> {
    /// Adds the column's prefix and next value to the text, or gives `None` if the lanes do not hold one.
    #[inline(always)]
    fn write_slot(
        &mut self,
        prefix: &[u8],
        tag: u8,
        shared: &mut SharedReader<'_>,
        text: &mut Output,
    ) -> Option<()> {
        let start = text.len();
        match self.last.clone() {
            Some(last) if tag == SAME => text.repeat(last),
            Some(last) => text.repeat(last.start..last.start + prefix.len()),
            None => text.end().extend_from_slice(prefix),
        }
        if tag != SAME {
            self.write_value(tag, shared, text.end())?;
        }
        self.last = Some(start..text.len());
        Some(())
    }

    #[inline(always)]
    fn write_value(&mut self, tag: u8, shared: &mut SharedReader<'_>, text: &mut Vec<u8>) -> Option<()> {
        match tag {
            TEXT => text.extend_from_slice(self.texts.bytes(self.lengths.number()?)?),
            INTEGER => {
                let integer = self.numbers.difference(&mut self.last_integer)?;
                text.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
            }
            TIME => shared.times.write(self.numbers.difference(&mut shared.clock)?, text)?,
            UUID => write_uuid(text, u128::from_be_bytes(shared.random.bytes(16)?.try_into().ok()?)),
            UUID_7 => {
                let mut random = [0; 16];
                random[..9].copy_from_slice(shared.random.bytes(9)?);
                random[9] = shared.crumbs.byte()?;
                let millis = self.numbers.difference(&mut shared.clock)?;
                write_uuid(text, Uuid7 { millis, random: u128::from_le_bytes(random) }.join());
            }
            _ => return None,
        }
        Some(())
    }
}

/// Writes times, and goes through the calendar only when the second changes.
#[derive(Default)]
struct TimeWriter {
    second: Option<i64>,
    /// The last time that was written.
    text: Vec<u8>,
}

impl TimeWriter {
    #[inline(always)]
    fn write(&mut self, millis: i64, out: &mut Vec<u8>) -> Option<()> {
        let time = Timestamp::from_millis(millis)?;
        let second = Some(millis.div_euclid(1000));
        if self.second != second {
            self.second = second;
            self.text.clear();
            time.write(&mut self.text);
        }
        out.extend_from_slice(&self.text);
        let millis = millis.rem_euclid(1000);
        let digits = [millis / 100, millis / 10 % 10, millis % 10].map(|digit| b'0' + digit as u8);
        out.last_chunk_mut::<4>()?[..3].copy_from_slice(&digits);
        Some(())
    }
}

fn write_uuid(text: &mut Vec<u8>, bits: u128) {
    text.extend_from_slice(uuid::Uuid::from_u128(bits).hyphenated().encode_lower(&mut [0; 36]).as_bytes());
}
