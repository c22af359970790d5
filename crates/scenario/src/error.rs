//! Why input is refused: the place, the cause and the remedy.

use std::{fmt, ops::Range, sync::Arc};

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::SimpleFile;
use codespan_reporting::term;

/// The result of reading input.
pub type Result<T> = std::result::Result<T, Error>;

/// A stretch of a file, or of a setting on the command line.
#[derive(Clone)]
pub struct Place {
    file: Arc<SimpleFile<String, String>>,
    span: Range<usize>,
}

impl Place {
    pub(crate) fn start_of(name: String, text: &str) -> Self {
        Self { file: Arc::new(SimpleFile::new(name, text.into())), span: 0..0 }
    }

    /// Another stretch of the same file.
    pub(crate) fn with(&self, span: Range<usize>) -> Self {
        Self { file: Arc::clone(&self.file), span }
    }

    fn render(&self, label: &str) -> Option<String> {
        // Control characters are blanked at their own length, so that the span still fits.
        let blank = |c: char| if c.is_control() && !"\r\n\t".contains(c) { " ".repeat(c.len_utf8()) } else { c.into() };
        let text: String = self.file.source().chars().map(blank).collect();
        let start = text.floor_char_boundary(self.span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);
        if line_end - line_start > LONGEST_QUOTED_LINE {
            let (line, column) = (text[..start].matches('\n').count() + 1, start - line_start + 1);
            return Some(format!("  ┌─ {}:{line}:{column}: {label}", self.file.name()));
        }
        let span = start..text.ceil_char_boundary(self.span.end.clamp(start, line_end));
        let diagnostic = Diagnostic::error().with_label(Label::primary((), span).with_message(label));
        let rendered =
            term::emit_into_string(&term::Config::default(), &SimpleFile::new(self.file.name(), text), &diagnostic);
        Some(rendered.ok()?.split_once('\n')?.1.trim_end().into())
    }
}

const LONGEST_QUOTED_LINE: usize = 400;

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:?}", self.file.name(), self.span)
    }
}

/// Input that cannot be used, or a machine that cannot go on.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    of_machine: bool,
    cause: String,
    places: Vec<(Place, String)>,
    remedy: Option<String>,
}

impl Error {
    /// `cause` is a sentence without a capital or a full stop.
    pub fn new(cause: impl Into<String>) -> Self {
        Self(Box::new(Details { of_machine: false, cause: cause.into(), places: Vec::new(), remedy: None }))
    }

    /// Points at a place.
    #[must_use]
    pub fn at(mut self, place: &Place, label: impl Into<String>) -> Self {
        self.0.places.push((place.clone(), label.into()));
        self
    }

    /// Points at a place, unless it does already.
    #[must_use]
    pub fn or_at(self, place: &Place) -> Self {
        if self.0.places.is_empty() { self.at(place, "") } else { self }
    }

    /// For somebody who may not see the file.
    #[must_use]
    pub fn without_places(mut self) -> Self {
        self.0.places.clear();
        self
    }

    /// Says what to do.
    #[must_use]
    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = Some(remedy.into());
        self
    }

    /// Blames the machine, not the input.
    #[must_use]
    pub fn of_machine(mut self) -> Self {
        self.0.of_machine = true;
        self
    }

    /// Without its places and its remedy.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// With the start of the line that it points at, and its remedy.
    pub fn in_one_line(&self) -> String {
        let line = |(Place { file, span }, _): &(Place, String)| {
            let (before, after) = file.source().split_at(file.source().floor_char_boundary(span.start));
            let line = before.rsplit('\n').take(1).chain(after.lines().take(1)).flat_map(str::chars);
            format!(", at `{}`", String::from_iter(line.take(80)).trim())
        };
        let remedy = self.0.remedy.iter().map(|remedy| format!("; {remedy}"));
        self.0.places.iter().take(1).map(line).chain(remedy).fold(self.0.cause.clone(), |text, more| text + &more)
    }

    /// Whether the same input could succeed on another machine.
    pub fn is_of_machine(&self) -> bool {
        self.0.of_machine
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.cause)?;
        for quote in self.0.places.iter().filter_map(|(place, label)| place.render(label)) {
            write!(f, "\n{quote}")?;
        }
        self.0.remedy.iter().try_for_each(|remedy| write!(f, "\n  = {remedy}"))
    }
}

impl std::error::Error for Error {}

/// "did you mean …?" if one of `known` is near `word`, and otherwise a list to choose from.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 24;
    let word: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    let known: Vec<_> = known.into_iter().collect();
    let likeness = |candidate: &str| strsim::jaro_winkler(&word, &candidate.to_lowercase());
    let nearest = known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let list = known[..known.len().min(MOST_LISTED)].join(", ") + if known.len() > MOST_LISTED { ", …" } else { "" };
    match nearest {
        Some(nearest) if likeness(nearest) >= 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("choose from: {list}"),
        None => "there is none to choose from: add one".into(),
    }
}
