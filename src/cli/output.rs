//! Everything that is printed goes through here, so that text from objects can never act on the
//! terminal.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use serde::{Serialize, Serializer, ser};
use tabwriter::TabWriter;
use tokio::time::timeout;

use crate::{
    base::{
        Gaps,
        text::{escape_controls, escape_json_controls},
    },
    yaml::{Budget, parse_first},
};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const ODD: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// A row with a wider cell is not lined up, since every other row would be padded to it.
const MAX_COLUMN_BYTES: usize = 320;
const PROGRESS_AFTER: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct FormatArg {
    /// The output format
    #[arg(
        id = "output",
        short = 'o',
        long = "output",
        value_enum,
        value_name = "FORMAT",
        default_value = "table"
    )]
    pub format: Format,
}

#[derive(Serialize)]
pub struct Marked<'a, T> {
    #[serde(flatten)]
    pub data: T,
    pub complete: bool,
    #[serde(skip_serializing_if = "Gaps::is_empty")]
    pub incomplete: &'a Gaps,
}

/// Text that has been made inert. It is the only thing that a page takes.
pub struct Cell(String);

pub fn styled(style: Style, text: impl Display) -> Cell {
    Cell(format!(
        "{style}{}{style:#}",
        escape_controls(&text.to_string())
    ))
}

pub fn plain(text: impl Display) -> Cell {
    styled(PLAIN, text)
}

/// The word for an answer, in its colour.
pub fn verdict(answer: Option<bool>, yes: &str, no: &str) -> Cell {
    match answer {
        Some(true) => styled(GOOD, yes),
        Some(false) => styled(BAD, no),
        None => styled(ODD, "unknown"),
    }
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.join(cells, "");
    }

    /// Cells of consecutive rows line up.
    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        let cells: Vec<Cell> = cells.into_iter().collect();
        let mut columns = cells.iter().rev().skip(1);
        let is_too_wide = columns.any(|cell| cell.0.len() > MAX_COLUMN_BYTES);
        self.join(cells, if is_too_wide { "  " } else { "\t" });
    }

    pub fn header<const N: usize>(&mut self, names: [&str; N]) {
        self.row(names.map(|name| styled(DIM, name)));
    }

    /// A labelled row under the line before it.
    pub fn detail(&mut self, label: &str, text: impl Display) {
        self.row([styled(DIM, format_args!("  {label}")), plain(text)]);
    }

    /// A title, set off from what came before.
    pub fn section(&mut self, title: impl Display) {
        self.gap();
        self.line([styled(BOLD, title)]);
    }

    pub fn note(&mut self, text: impl Display) {
        self.gap();
        self.line([styled(DIM, text)]);
    }

    fn gap(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    fn join(&mut self, cells: impl IntoIterator<Item = Cell>, separator: &str) {
        self.0 += cells
            .into_iter()
            .map(|cell| cell.0)
            .collect::<Vec<_>>()
            .join(separator)
            .trim_end();
        self.0.push('\n');
    }

    pub fn finish(self) -> String {
        let mut table = TabWriter::new(Vec::new()).minwidth(0).padding(2).ansi(true);
        let aligned = table
            .write_all(self.0.as_bytes())
            .ok()
            .and_then(|()| String::from_utf8(table.into_inner().ok()?).ok());
        aligned.unwrap_or(self.0)
    }
}

/// CI runners obey a line that starts with `::`, and `##[` or `##vso[` anywhere. In JSON those can
/// stand only in strings, where the escapes mean the same.
fn defuse(text: &str) -> String {
    let mut defused = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        if line.contains(':') && strip_str(line).to_string().trim_start().starts_with("::") {
            defused += &line.replacen(':', r"\u003a", 1);
        } else {
            defused += line;
        }
    }
    defused
        .replace("##[", r"#\u0023[")
        .replace("##vso[", r"#\u0023vso[")
}

pub fn print(text: &str) -> Result<()> {
    print_verbatim(&defuse(text))
}

/// For what a shell will read. Colour is stripped unless the output is a terminal that wants it. A
/// reader that has gone is not an error.
pub fn print_verbatim(text: &str) -> Result<()> {
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn error(message: impl Display) {
    complain(BAD, "error", message);
}

pub fn warn(message: impl Display) {
    complain(ODD, "warning", message);
}

pub fn note(message: impl Display) {
    complain(DIM, "note", message);
}

pub fn incomplete(gaps: &Gaps) {
    for gap in gaps {
        complain(ODD, "incomplete", gap);
    }
}

fn complain(style: Style, label: &str, message: impl Display) {
    writeln!(
        anstream::stderr(),
        "{style}{label}:{style:#} {}",
        defuse(&escape_controls(&message.to_string()))
    )
    .ok();
}

/// Prints a command's result in the format that was asked for, with the gaps in its inputs.
pub fn report(
    format: Format,
    result: impl Serialize,
    gaps: &Gaps,
    draw: impl FnOnce(&mut Page),
) -> Result<()> {
    if format == Format::Table {
        let mut page = Page::default();
        draw(&mut page);
        print(&page.finish())?;
    } else {
        data(
            format,
            &Marked {
                data: result,
                complete: gaps.is_empty(),
                incomplete: gaps,
            },
        )?;
    }
    incomplete(gaps);
    Ok(())
}

/// Writes its fields in the order of their names, at every depth.
pub struct Sorted<T>(pub T);

impl<T: Serialize> Serialize for Sorted<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_value(&self.0)
            .map_err(ser::Error::custom)?
            .serialize(serializer)
    }
}

pub fn data(format: Format, data: &impl Serialize) -> Result<()> {
    match format {
        Format::Yaml => print(&yaml(data)?),
        Format::Json | Format::Table => {
            print(&(escape_json_controls(&serde_json::to_string_pretty(data)?) + "\n"))
        }
    }
}

pub fn manifests(objects: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
    print(
        &objects
            .into_iter()
            .map(|object| yaml(&object))
            .collect::<Result<Vec<_>>>()?
            .join("---\n"),
    )
}

/// If the YAML would not read back as it was meant, or would hold an active character, JSON is
/// written instead: it is YAML too.
pub fn yaml(data: &impl Serialize) -> Result<String> {
    let json = escape_json_controls(&serde_json::to_string_pretty(data)?) + "\n";
    let mut options = serde_saphyr::SerializerOptions::default();
    options.prefer_block_scalars = false;
    let text = serde_saphyr::to_string_with_options(data, options)?;
    let read_back = |text| parse_first(text, Budget::fixed(usize::MAX)).ok();
    let sound =
        defuse(&escape_json_controls(&text)) == text && read_back(&text) == read_back(&json);
    Ok(if sound { text } else { json })
}

/// Says on a terminal what is being waited for, once it has taken a while.
pub async fn with_progress<T>(doing: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if !io::stderr().is_terminal() {
        return work.await;
    }
    if let Ok(result) = timeout(PROGRESS_AFTER, &mut work).await {
        return result;
    }
    let shown = format!("{}...", escape_controls(doing));
    write!(io::stderr(), "{shown}").ok();
    let result = work.await;
    write!(io::stderr(), "\r{:width$}\r", "", width = shown.len()).ok();
    result
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_long_cell_pads_no_other_row() {
        let mut page = Page::default();
        for name in ["a", &"b".repeat(5000), "c"] {
            page.row([plain(name), plain("yes")]);
        }
        let text = page.finish();
        assert_eq!(Vec::from_iter(text.lines().map(str::len)), [6, 5005, 6]);
    }

    #[test]
    fn no_line_is_a_command_to_a_ci_runner() {
        let mut page = Page::default();
        page.line([plain("  "), styled(BAD, ":"), plain(":error::a")]);
        page.line([plain("fe80::1 ##[error]a ##vso[task.complete]")]);
        assert_eq!(
            strip_str(&defuse(&page.finish())).to_string(),
            "  \\u003a:error::a\nfe80::1 #\\u0023[error]a #\\u0023vso[task.complete]\n"
        );
    }

    #[test]
    fn defusing_changes_the_meaning_of_no_json_or_yaml() {
        let data = json!({"::a": "###[b]"});
        for text in [data.to_string(), yaml(&data).unwrap()] {
            assert_eq!(crate::yaml::parse_embedded(&defuse(&text)).unwrap(), data);
        }
    }

    #[test]
    fn yaml_keeps_text_as_text() {
        for text in [
            "on",
            "no",
            "010",
            "1e3",
            "0x1f",
            "1_000",
            "~",
            "a: b",
            "a\n---\nb",
            "\u{1b}[2J",
            "\u{202e}",
            "<<",
            "*x",
            "",
        ] {
            let written = yaml(&json!({text: text})).unwrap();
            assert_eq!(
                crate::yaml::parse_embedded(&written).unwrap(),
                json!({text: text}),
                "{written}"
            );
            assert!(!written.contains(['\u{1b}', '\u{202e}']), "{written:?}");
        }
        assert_eq!(yaml(&json!({"a": ["b"]})).unwrap(), "a:\n- b\n");
    }
}
