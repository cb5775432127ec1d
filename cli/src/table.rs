//! A benchmark's rows as a table, with its last parameter across.

use comfy_table::{CellAlignment, Table, presets};
use rushmem_bench::{Benchmark, Row};
use serde_json::Value;

fn meaning(benchmark: Benchmark) -> &'static str {
    match benchmark {
        Benchmark::PingPong => "for a round trip",
        Benchmark::Amo => "of all threads together",
        Benchmark::Wave => "for a launch",
        Benchmark::AtomicBw => "of elements updated",
        Benchmark::Operations | Benchmark::Network => "for a call",
        Benchmark::SyncCount => "for a counting barrier",
    }
}

pub(crate) fn render(benchmark: Benchmark, rows: &[Row]) -> String {
    let Some((first, (across, _))) = rows
        .first()
        .and_then(|row| Some((row, row.parameters.iter().next_back()?)))
    else {
        return String::new();
    };
    let text = |row: &Row, name: &str| label(name, &row.parameters[name]);
    let others = first.parameters.keys().filter(|&name| name != across);
    let (fixed, down): (Vec<_>, Vec<_>) =
        others.partition(|name| rows.iter().all(|row| text(row, name) == text(first, name)));
    let lead = |row: &Row| down.iter().map(|name| text(row, name)).collect::<Vec<_>>();
    let lines: Vec<&[Row]> = rows
        .chunk_by(|a, b| lead(a) == lead(b) && text(a, across) != text(b, across))
        .collect();

    let mut table = Table::new();
    let columns = lines[0].iter().map(|row| text(row, across));
    table
        .load_style(presets::NOTHING)
        .set_header(down.iter().map(|name| name.to_string()).chain(columns));
    for line in lines {
        table.add_row(lead(&line[0]).into_iter().chain(line.iter().map(figure)));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 2 } else { 1 }, 0));
        if index >= down.len() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let fixed: String = fixed
        .iter()
        .map(|name| format!(", {name} {}", text(first, name)))
        .collect();
    let failures: String = (rows.iter())
        .filter_map(|row| {
            Some(format!(
                "  WRONG at {}: {}\n",
                Value::from(row.parameters.clone()),
                row.failure.as_ref()?
            ))
        })
        .collect();
    let title = format!(
        "{}: {} {}, by {across}{fixed}",
        benchmark.name(),
        first.unit,
        meaning(benchmark)
    );
    format!("{title}\n{}\n{failures}", table.trim_fmt())
}

fn label(name: &str, value: &Value) -> String {
    match (name, value, value.as_u64()) {
        ("bytes", _, Some(bytes @ 1..)) if bytes.is_multiple_of(1 << 20) => {
            format!("{}M", bytes >> 20)
        }
        ("bytes", _, Some(bytes @ 1..)) if bytes.is_multiple_of(1 << 10) => {
            format!("{}K", bytes >> 10)
        }
        (_, Value::String(text), _) => text.clone(),
        _ => value.to_string(),
    }
}

/// Three significant digits, or two with an exponent.
fn figure(row: &Row) -> String {
    let decimals = (2.0 - row.value.log10().floor()).clamp(0.0, 4.0) as usize;
    match row.failure {
        None if row.value < 0.001 => format!("{:.1e}", row.value),
        None => format!("{:.decimals$}", row.value),
        Some(_) => "WRONG".to_owned(),
    }
}
