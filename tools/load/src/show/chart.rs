//! Line charts as SVG. They are drawn in stand-in colours, which report.css replaces to suit the
//! reader's light or dark mode.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::prelude::*;

pub(super) const SERIES_COLOURS: usize = 6;

#[derive(Debug)]
pub(super) struct Series {
    pub(super) label: String,
    pub(super) colour: usize,
    /// Dotted, as the lesser of two lines in one colour.
    pub(super) faint: bool,
    pub(super) points: Vec<(f64, f64)>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Scale {
    pub(super) title: &'static str,
    pub(super) spacing: Spacing,
    pub(super) show: fn(f64) -> String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Spacing {
    FromZero,
    /// Ticks at whole numbers only.
    Whole,
    Log,
}

#[derive(Debug)]
pub(super) struct Chart {
    pub(super) title: &'static str,
    pub(super) x: Scale,
    pub(super) y: Scale,
    pub(super) series: Vec<Series>,
}

/// A scale fitted to its values, which ends on round ticks.
struct Axis {
    scale: Scale,
    ticks: Vec<f64>,
}

impl Axis {
    fn fit(scale: Scale, values: impl Iterator<Item = f64> + Clone) -> Self {
        let (low, high) = (values.clone().fold(f64::MAX, f64::min), values.fold(1e-3, f64::max));
        let round = |leads: &'static [f64]| {
            (-4..24).flat_map(move |power| leads.iter().map(move |lead| lead * 10f64.powi(power)))
        };
        let ticks = if scale.spacing == Spacing::Log {
            let low = low.max(1.0);
            let all: Vec<f64> =
                round(if high / low > 100.0 { &[1.0] } else { &[1.0, 2.0, 5.0] }).collect();
            let first = all.partition_point(|&tick| tick <= low) - 1;
            let last = all.partition_point(|&tick| tick < high).clamp(first + 1, all.len() - 1);
            all[first..=last].to_vec()
        } else {
            let least = if scale.spacing == Spacing::Whole { 1.0 } else { high / 6.0 };
            let step = round(&[1.0, 2.0, 5.0]).find(|&step| step >= least).unwrap_or(high);
            (0..=(high / step - 1e-3).ceil().max(1.0) as usize)
                .map(|index| index as f64 * step)
                .collect()
        };
        Self { scale, ticks }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, &value: &f64, (from, to): (i32, i32)) -> i32 {
        let place = |value: f64| {
            if self.scale.spacing == Spacing::Log { value.max(1.0).ln() } else { value }
        };
        let Range { start, end } = self.range();
        from + ((place(value) - place(start)) / (place(end) - place(start)) * f64::from(to - from))
            .round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.ticks[0]..self.ticks[self.ticks.len() - 1]
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, &value: &f64) -> String {
        // Ticks are round, so their decimals are only noise.
        let text = (self.scale.show)(value);
        [(".00 ", " "), (".0 ", " "), (".00%", "%"), (".0%", "%"), (".00/", "/"), (".0/", "/")]
            .iter()
            .fold(text, |text, (noise, plain)| text.replace(noise, plain))
    }
}

impl Chart {
    pub(super) fn drawn(&self) -> impl Iterator<Item = &Series> + Clone {
        self.series.iter().filter(|series| !series.points.is_empty())
    }

    /// The drawing, unless there is nothing to draw.
    pub(super) fn to_svg(&self) -> Option<String> {
        self.drawn().next()?;
        let mut svg = String::new();
        self.draw(&mut svg).expect("drawing to memory");
        Some(svg)
    }

    fn draw(&self, svg: &mut String) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let points = self.drawn().flat_map(|series| &series.points);
        let (x, y) = (
            Axis::fit(self.x, points.clone().map(|at| at.0)),
            Axis::fit(self.y, points.map(|at| at.1)),
        );
        let area = SVGBackend::with_string(svg, (580, 300)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin_top(14)
            .margin_left(8)
            .margin_right(36)
            .x_label_area_size(46)
            .y_label_area_size(98)
            .build_cartesian_2d(x, y)?;
        chart
            .configure_mesh()
            .bold_line_style(BLACK)
            .axis_style(BLACK)
            .x_desc(self.x.title)
            .y_desc(self.y.title)
            .draw()?;
        for series in self.drawn() {
            let colour =
                RGBColor(1 + u8::from(series.faint), 0xff, (series.colour % SERIES_COLOURS) as u8);
            let line =
                LineSeries::new(series.points.iter().copied(), colour.filled().stroke_width(2));
            chart.draw_series(line.point_size(if series.points.len() == 1 { 3 } else { 0 }))?;
        }
        area.present()
    }
}
