//! Whether two values say the same, whatever their key order, escapes and number spelling.

use super::{Node, Type};

impl Node<'_> {
    pub fn same(self, other: Node<'_>) -> bool {
        self.ty() == other.ty()
            && match self.ty() {
                Type::Null | Type::Bool => self.raw() == other.raw(),
                Type::String => self.wtf8() == other.wtf8(),
                Type::Number => {
                    self.raw() == other.raw()
                        || decimal(self.raw()).is_some_and(|value| Some(value) == decimal(other.raw()))
                }
                Type::Array => {
                    self.items().count() == other.items().count()
                        && self.items().zip(other.items()).all(|(a, b)| a.same(b))
                }
                Type::Object => self.same_apart_from(other, None),
            }
    }

    /// Compares two objects, leaving the value of one key aside.
    pub fn same_apart_from(self, other: Node<'_>, key: Option<&str>) -> bool {
        let (ours, theirs) = (self.sorted_members(), other.sorted_members());
        let spared = key.map(str::as_bytes);
        ours.len() == theirs.len()
            && ours.iter().zip(&theirs).all(|(a, b)| a.0 == b.0 && (spared == Some(&*a.0) || a.1.same(b.1)))
    }
}

/// A number as its sign, its significant digits and their power of ten. `None` if the exponent is absurd.
fn decimal(number: &str) -> Option<(bool, String, i128)> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole.trim_start_matches('-'), fraction].concat();
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        return Some((false, String::new(), 0));
    }
    let zeros = digits.len() - digits.trim_end_matches('0').len();
    let power = exponent.parse::<i128>().ok()?.checked_add(zeros as i128 - fraction.len() as i128)?;
    Some((number.starts_with('-'), significant.to_owned(), power))
}
