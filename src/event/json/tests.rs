use super::*;
use crate::event::RefusalCode;

fn same(a: &str, b: &str) -> bool {
    Doc::parse(a).unwrap().root().same(Doc::parse(b).unwrap().root())
}

fn text(json: &str) -> Text {
    Doc::parse(json).unwrap().root().read().unwrap()
}

#[test]
fn accepts_what_serde_json_accepts() {
    let pieces = [
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        " ",
        "\n",
        "\"",
        "\\",
        "\"a\"",
        "\"é\\n\"",
        "\"\\ud83d\"",
        "\\u12",
        "0",
        "1",
        "-",
        ".",
        "e",
        "+",
        "true",
        "null",
        "fals",
        "\u{1}",
        "\"a long string of some words\"",
    ];
    let (mut rng, mut valid) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..100_000 {
        let input: String = (0..rng.usize(..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let ours = Doc::parse_stored(&input);
        assert_eq!(ours.is_ok(), serde_json::from_str::<&RawValue>(&input).is_ok(), "{input:?}");
        if let (Ok(doc), Ok(value)) = (ours, serde_json::from_str::<serde_json::Value>(&input)) {
            assert_eq!(serde_json::from_str::<serde_json::Value>(doc.root().raw()).unwrap(), value);
            valid += 1;
        }
    }
    assert!(valid > 1000);
}

#[test]
fn only_white_space_between_tokens_goes() {
    let json = Json::parse(" {\r\n \"a  b\" : [ 1.0 ,\t\"\\u0000 \" ] , \"c\" : { } }\n").unwrap();
    assert_eq!(json.as_str(), r#"{"a  b":[1.0,"\u0000 "],"c":{}}"#);
}

#[test]
fn a_repeated_key_is_named_however_it_is_spelled() {
    let refusal = Json::parse(r#"{"x":[0,{"ab":1,"cb":2,"\u0061b":3}]}"#).unwrap_err();
    assert_eq!(refusal.field(), Some("x[1].ab"));
    assert!(Json::parse(r#"{"\ud800":1,"\ud801":2}"#).is_ok());
}

#[test]
fn nesting_stops_at_512_levels() {
    let nested = |depth| Json::parse(&("[".repeat(depth) + &"]".repeat(depth)));
    assert!(nested(512).is_ok());
    assert_eq!(nested(513).unwrap_err().code(), RefusalCode::TooDeep);
}

#[test]
fn sameness_is_by_value() {
    assert!(same(r#"{"a":100,"b":"x"}"#, r#"{"b":"\u0078","a":1e2}"#));
    assert!(same("[0,0.10,1200]", "[-0.0,1E-1,12.00e+2]"));
    assert!(same(r#""\ud83d\ude00""#, "\"😀\""));
    for (a, b) in [
        ("9007199254740993", "9007199254740992"),
        ("1", "-1"),
        ("10", "1"),
        ("[1,2]", "[2,1]"),
        ("[1]", "[1,1]"),
        (r#""\ud83d""#, r#""\ud83e""#),
        (r#"{"a":1}"#, r#"{"a":1,"b":1}"#),
        ("1", "\"1\""),
    ] {
        assert!(!same(a, b), "{a} {b}");
    }
}

#[test]
fn halves_join_across_pieces_and_others_are_replaced() {
    let mut joined = Text::default();
    for piece in [r#""a\ud83d""#, r#""""#, r#""\ude00b\ud83d""#, r#""c\udc00\n""#] {
        joined.push(&text(piece));
    }
    assert_eq!(&*joined, "a😀b\u{FFFD}c\u{FFFD}\n");
    assert_eq!(&*text(r#""\ud83d\ud83d\ude00\ud83d\n""#), "\u{FFFD}😀\u{FFFD}\n");
}

#[test]
fn mending_leaves_pairs_and_escaped_backslashes() {
    let json = Json::parse(r#"["\ud83d\ude00","\\ud83d","\ud83d\ud83d\ude00\uDC00"]"#).unwrap();
    assert_eq!(json.mended().as_str(), r#"["\ud83d\ude00","\\ud83d","\ufffd\ud83d\ude00\ufffd"]"#);
}
