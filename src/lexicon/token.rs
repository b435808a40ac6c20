//! Splits plain text into words, values and punctuation, and settles its language.

use std::{borrow::Cow, ops::Range};

use super::{
    Lexicon, Sense, Set, Trait, class,
    terms::{self, lower},
};

/// The longest dictionary word in a script without spaces, in characters.
const MAX_UNSPACED_WORD: usize = 12;
const MIN_COMPOUND_HEAD: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Word,
    /// Anything with a digit, `@`, `/`, `_` or an inner dot: an amount, id, address or path.
    Literal,
    /// The inside of a code span.
    Code,
    /// The inside of quotation marks.
    Quoted,
    Mark(char),
}

#[derive(Clone, Debug)]
pub(crate) struct Token<'a> {
    pub text: &'a str,
    pub span: Range<usize>,
    pub shape: Shape,
    pub sense: &'a Sense,
    /// The sense's classes, and any that follow from the token's shape or ending.
    pub classes: Set,
}

impl Token<'_> {
    pub(crate) fn is(&self, classes: Set) -> bool {
        self.classes.meets(classes)
    }

    #[inline]
    pub(crate) fn is_mark(&self, marks: &str) -> bool {
        matches!(self.shape, Shape::Mark(mark) if marks.chars().any(|listed| listed == mark))
    }

    pub(crate) fn lower(&self) -> Cow<'_, str> {
        lower(self.text)
    }

    pub(crate) fn stem(&self) -> terms::Term {
        terms::stem(self.text)
    }
}

fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{0e00}'..='\u{0e7f}' | '\u{3041}'..='\u{30fa}' | '\u{30fc}' | '\u{3400}'..='\u{9fff}' | '々')
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() && !is_unspaced(c)
}

fn closing_quote(open: char) -> Option<&'static [char]> {
    match open {
        '"' | '“' => Some(&['"', '”']),
        '„' => Some(&['“', '”', '"']),
        '«' => Some(&['»']),
        '「' => Some(&['」']),
        '『' => Some(&['』']),
        '\'' => Some(&['\'']),
        '`' => Some(&['`']),
        _ => None,
    }
}

/// The length of the quotation or code span that `rest` starts with, marks included.
fn quotation_length(rest: &str) -> Option<usize> {
    let open = rest.chars().next()?;
    let inner = crate::types::text::head(rest.get(open.len_utf8()..)?, 2048);
    let mut closers = inner.match_indices(closing_quote(open)?);
    // An apostrophe inside a word closes nothing.
    let (at, mark) = closers.find(|(at, _)| {
        open != '\'' || !inner.get(at + 1..).is_some_and(|after| after.starts_with(is_letter))
    })?;
    Some(open.len_utf8() + at + mark.len())
}

/// The length of the ASCII word that `rest` starts with, if nothing could join it to what follows.
fn plain_length(rest: &str) -> Option<usize> {
    let length = rest.bytes().take_while(u8::is_ascii_alphabetic).count();
    let is_over = matches!(
        rest.as_bytes().get(length..)?,
        [] | [b' ' | b',' | b'?' | b'!' | b'\n', ..] | [b'.'] | [b'.', b' ', ..]
    );
    (length > 0 && is_over).then_some(length)
}

/// The length of the word or literal that `rest` starts with.
fn chunk_length(rest: &str) -> usize {
    let mut end = 0;
    let mut previous = ' ';
    let mut letters = rest.char_indices().peekable();
    while let Some((at, c)) = letters.next() {
        let next = letters.peek().map_or(' ', |(_, next)| *next);
        let joins = match c {
            ',' => previous.is_ascii_digit() && next.is_ascii_digit(),
            ':' => previous.is_ascii_digit() && next.is_ascii_digit() || next == '/',
            '\'' => at > 0 && is_letter(next),
            _ => {
                "-_./@+~#".contains(c)
                    && (is_letter(next)
                        || "-_./".contains(next) && (c, next) != ('-', '-') && (c, next) != ('.', '.'))
            }
        };
        if is_letter(c) {
            end = at + c.len_utf8();
        } else if !joins || at == 0 && "-+".contains(c) {
            break;
        }
        previous = c;
    }
    end
}

impl Lexicon {
    /// The tokens of one sentence, and its language. `hint` breaks a tie between languages.
    pub(crate) fn tokenize<'a>(&'a self, text: &'a str, hint: usize) -> (Vec<Token<'a>>, usize) {
        let mut tokens = Vec::with_capacity(text.len() / 4 + 2);
        let mut votes = vec![0; self.languages.len()];
        let unspaced = if text.is_ascii() { None } else { self.unspaced_language(text) };
        let mut at = 0;
        while let Some((rest, c)) = text.get(at..).and_then(|rest| Some((rest, rest.chars().next()?))) {
            let mut push = |span: Range<usize>, shape: Shape| {
                let text = text.get(span.clone()).unwrap_or_default();
                let senses = if matches!(shape, Shape::Code | Shape::Quoted) {
                    &[]
                } else {
                    self.words.in_any_case(text)
                };
                for sense in senses.iter().filter(|sense| shape == Shape::Word && sense.has_meaning()) {
                    votes.get_mut(sense.language).into_iter().for_each(|count| *count += 1);
                }
                let shape = if shape == Shape::Literal && !senses.is_empty() { Shape::Word } else { shape };
                let classes =
                    if matches!(shape, Shape::Word | Shape::Mark(_)) { Set::EMPTY } else { class::VALUE };
                tokens.push(Token {
                    text,
                    span,
                    shape,
                    sense: senses.first().unwrap_or(&Sense::BLANK),
                    classes,
                });
            };
            at += if let Some(length) = plain_length(rest) {
                push(at..at + length, Shape::Word);
                length + usize::from(rest.as_bytes().get(length) == Some(&b' '))
            } else if c.is_whitespace() {
                c.len_utf8()
            } else if is_unspaced(c) {
                let length =
                    unspaced.and_then(|language| self.longest_word(language, rest)).unwrap_or(c.len_utf8());
                push(at..at + length, Shape::Word);
                length
            } else if let Some(length) = quotation_length(rest) {
                push(
                    at + c.len_utf8()..text.floor_char_boundary(at + length - 1),
                    if c == '`' { Shape::Code } else { Shape::Quoted },
                );
                length
            } else if let length @ 1.. = chunk_length(rest) {
                self.split_chunk(rest.get(..length).unwrap_or_default(), at, &mut push);
                length
            } else {
                push(at..at + c.len_utf8(), Shape::Mark(c));
                c.len_utf8()
            };
        }
        let ranked =
            votes.iter().enumerate().rev().max_by_key(|(language, count)| (**count, *language == hint));
        let language = ranked.map_or(0, |(language, _)| language);
        (self.resolve(text, tokens, language), language)
    }

    fn split_chunk(&self, chunk: &str, at: usize, push: &mut impl FnMut(Range<usize>, Shape)) {
        let is_plain = |c: char| c.is_alphabetic() || c == '-' || c == '\'';
        let known = |part: &str| self.words.in_any_case(part).iter().any(Sense::has_meaning);
        if !chunk.chars().all(is_plain) {
            let owner = chunk.strip_suffix("'s").unwrap_or(chunk);
            return push(at..at + owner.len(), Shape::Literal);
        }
        let cut = match chunk.find('\'') {
            Some(mark) if !known(chunk) => {
                let elided = chunk.get(..=mark).is_some_and(known);
                Some(if elided { mark + 1 } else { mark })
            }
            _ => None,
        };
        match cut {
            Some(cut) => [at..at + cut, at + cut..at + chunk.len()]
                .into_iter()
                .for_each(|span| push(span, Shape::Word)),
            None => push(at..at + chunk.len(), Shape::Word),
        }
    }

    /// The language without spaces whose words cover most of `text`.
    fn unspaced_language(&self, text: &str) -> Option<usize> {
        let starts = || {
            text.char_indices().filter(|(_, c)| is_unspaced(*c)).take(64).filter_map(|(at, _)| text.get(at..))
        };
        starts().next()?;
        let candidates = self.languages.iter().enumerate().rev().filter(|(_, language)| !language.spaced);
        let covered =
            |language: &usize| starts().filter_map(|rest| self.longest_word(*language, rest)).sum::<usize>();
        candidates.map(|(index, _)| index).max_by_key(covered)
    }

    fn longest_word(&self, language: usize, rest: &str) -> Option<usize> {
        let ends = rest.char_indices().take(MAX_UNSPACED_WORD).map(|(at, c)| at + c.len_utf8());
        ends.filter(|end| rest.get(..*end).is_some_and(|word| self.sense_in(language, word).is_some())).last()
    }

    /// Gives each token its meaning in `language`, and joins the words of a phrase into one token.
    fn resolve<'a>(&'a self, text: &'a str, tokens: Vec<Token<'a>>, language: usize) -> Vec<Token<'a>> {
        let mut resolved = Vec::with_capacity(tokens.len());
        let mut rest = tokens.as_slice();
        let mut spelt = String::new();
        while let Some((first, after)) = rest.split_first() {
            let mut token = first.clone();
            rest = after;
            if matches!(token.shape, Shape::Word | Shape::Mark(_)) {
                if token.sense.language != language {
                    let mut senses = self.words.in_any_case(first.text).iter();
                    token.sense = senses.find(|sense| sense.language == language).unwrap_or(&Sense::BLANK);
                }
                if let Some((taken, end, sense)) = self.phrase(language, &token, after, &mut spelt) {
                    token.span.end = end;
                    token.text = text.get(token.span.clone()).unwrap_or_default();
                    token.sense = sense;
                    rest = after.get(taken..).unwrap_or_default();
                    token.classes = [first]
                        .into_iter()
                        .chain(after.iter().take(taken))
                        .filter_map(|word| self.sense_in(language, &word.lower()))
                        .map(|sense| {
                            if token.sense.classes.meets(class::FILLER) {
                                Set::EMPTY
                            } else {
                                sense.classes & class::SUCCESS
                            }
                        })
                        .collect();
                    // "Was not" still negates, although it is listed as a phrase for another reason.
                    if sense.kinds.is_empty()
                        && !sense.classes.meets(class::VAGUE | class::FILLER | class::ADVERB)
                    {
                        let words = [first].into_iter().chain(after.iter().take(taken));
                        let senses = words.filter_map(|word| self.sense_in(language, &word.lower()));
                        token.classes |= senses.map(|sense| sense.classes).collect::<Set>()
                            & (class::NEGATION | class::FINITE | class::ADMISSION | class::CAVEAT);
                    }
                }
                token.classes |= token.sense.classes;
                if token.shape == Shape::Word && !token.sense.has_meaning() {
                    self.guess(language, &mut token);
                }
            }
            // `npx tsc --noEmit` stands for the check that it runs.
            if token.shape == Shape::Code && !token.text.contains(['(', '_']) {
                let words =
                    token.text.split([' ', ':']).take(4).filter_map(|word| self.sense_in(language, word));
                if let Some(sense) =
                    words.into_iter().find(|sense| sense.deeds.meets(self.kinds.with(Trait::Verifies)))
                {
                    (token.sense, token.classes) = (sense, token.classes | sense.classes);
                }
            }
            // "Before 12" is a time and "Sample Street" a name: neither hedges anything.
            if token.is(class::TRIGGER)
                && rest.first().is_some_and(|next| {
                    next.shape == Shape::Literal
                        && next.text.len() <= 10
                        && next.text.starts_with(|c: char| c.is_ascii_digit())
                })
            {
                token.classes = token.classes - class::CONDITION;
            }
            if token.is(class::TIMED)
                && resolved.last().is_some_and(|last: &Token<'_>| last.shape == Shape::Literal)
            {
                // "10 am".
                token.classes = token.classes - class::FINITE;
            }
            let follows_word = resolved
                .last()
                .is_some_and(|last: &Token<'_>| last.shape == Shape::Word || last.is_mark("."));
            if language == 0 && follows_word && token.text.starts_with(char::is_uppercase) {
                token.classes = token.classes - class::UNSURE - class::HEARSAY;
            }
            resolved.push(token);
        }
        resolved
    }

    fn phrase(
        &self,
        language: usize,
        first: &Token<'_>,
        after: &[Token<'_>],
        phrase: &mut String,
    ) -> Option<(usize, usize, &Sense)> {
        let second = after.first()?;
        let is_spaced = second.span.start > first.span.end;
        if first.sense.phrase == 0 || is_spaced && !first.sense.followers.may_start(second.text) {
            return None;
        }
        let mut end = first.span.end;
        let mut longest = None;
        phrase.clear();
        phrase.reserve(48);
        phrase.push_str(&first.lower());
        for (taken, next) in after.iter().take(first.sense.phrase).enumerate() {
            phrase.push_str(if next.span.start > end { " " } else { "" });
            phrase.push_str(&next.lower());
            end = next.span.end;
            longest = self.sense_in(language, phrase).map(|sense| (taken + 1, end, sense)).or(longest);
        }
        longest
    }

    /// Reads an unlisted word by its ending.
    fn guess<'a>(&'a self, index: usize, token: &mut Token<'a>) {
        let Some(language) = self.languages.get(index) else { return };
        let word = lower(token.text);
        let guesses = language
            .guesses
            .iter()
            .filter(|(ending, _)| word.len() > ending.len() + 3 && word.ends_with(ending));
        token.classes = guesses.map(|(_, classes)| *classes).collect();
        // "re-sent", "auto-renewed" and "Kreditkarte" mean what their last part does.
        let starts =
            word.char_indices().take(40).filter(|(at, c)| *c == '-' || language.compounds && *at >= 2);
        let mut ends = starts.filter_map(|(at, _)| word.get(at..)).map(|end| end.trim_start_matches('-'));
        let head = ends.find_map(|end| {
            if end.len() < MIN_COMPOUND_HEAD {
                return None;
            }
            let is_verb_prefix = word.starts_with("re-") || word.starts_with("auto-");
            let fits = |sense: &&Sense| {
                is_verb_prefix || sense.is_noun() || sense.classes.meets(class::REFERENCE | class::READING)
            };
            self.sense_in(index, end).filter(fits)
        });
        if let Some(sense) = head {
            (token.sense, token.classes) = (sense, sense.classes);
        }
    }
}
