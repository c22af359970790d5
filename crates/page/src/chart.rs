//! Draws a chart as SVG.

use std::error::Error;

use fairlane_report::printable;
use plotters::coord::Shift;
use plotters::coord::cartesian::Cartesian2d;
use plotters::prelude::*;

use crate::Axis;
use crate::scale::Scale;

/// So many can be told apart. One more is grey, as for all the rest together.
pub const MOST_SERIES: usize = 10;

/// From Paul Tol's schemes, for readers who are colour-blind.
const COLOURS: [u32; MOST_SERIES] =
    [0x0077bb, 0xee7733, 0x009988, 0xcc3311, 0x33bbee, 0xaa3377, 0xccbb44, 0x332288, 0x117733, 0xee99aa];
const GREY: u32 = 0xbbbbbb;
const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
const FONT: (&str, i32) = ("sans-serif", 16);
const WIDTH: u32 = 640;
const HEIGHT: u32 = 300;
/// A guess, since the reader's browser chooses the font.
const LETTER_WIDTH: u32 = 7;
const LONGEST_NAME: usize = 26;

/// How the series are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// A line for each.
    Lines,
    /// Likewise, with a dot at each point.
    Dots,
    /// Each on top of those before. All have their points at the same places.
    Stack,
    /// Level bars, side by side at each of the names of `x`, which runs downwards.
    Bars,
}

/// A value.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// How far `y` may be off, either way.
    pub error: f64,
}

impl From<(f64, f64)> for Point {
    fn from((x, y): (f64, f64)) -> Self {
        Self { x, y, error: 0.0 }
    }
}

/// Values that belong together.
#[derive(Clone, Debug)]
pub struct Series {
    /// For the legend, which leaves out an empty one.
    pub name: String,
    /// From 0. It is grey from [`MOST_SERIES`] on.
    pub colour: usize,
    /// In the order of `x`.
    pub points: Vec<Point>,
}

impl Series {
    /// Of anything that gives points.
    pub fn new(name: &str, colour: usize, points: impl IntoIterator<Item = impl Into<Point>>) -> Self {
        Self { name: name.into(), colour, points: points.into_iter().map(Into::into).collect() }
    }

    fn colour(&self) -> RGBColor {
        let [_, red, green, blue] = COLOURS.get(self.colour).unwrap_or(&GREY).to_be_bytes();
        RGBColor(red, green, blue)
    }
}

/// One figure.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Chart {
    /// It is the caption, and not in the figure.
    pub title: String,
    pub style: Style,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Plot<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Scale, Scale>>;
type Drawn = Result<(), Box<dyn Error>>;

/// Long ones often differ only in their ends.
fn shortened(name: &str) -> String {
    let letters = Vec::from_iter(printable(name).chars().filter(|&c| !matches!(c, '\u{fffe}' | '\u{ffff}')));
    match letters.len() {
        ..=LONGEST_NAME => String::from_iter(letters),
        length => {
            letters[..LONGEST_NAME / 2].iter().chain(&['…']).chain(&letters[length + 1 - LONGEST_NAME / 2..]).collect()
        }
    }
}

fn width_of<'a>(texts: impl Iterator<Item = &'a String>) -> u32 {
    LETTER_WIDTH * texts.map(|text| shortened(text).chars().count() as u32).max().unwrap_or(0)
}

impl Chart {
    pub(crate) fn svg(mut self) -> String {
        if self.style == Style::Stack {
            for above in 1..self.series.len() {
                let [below, own] = self.series.get_disjoint_mut([above - 1, above]).expect("they differ");
                own.points.iter_mut().zip(&below.points).for_each(|(point, below)| point.y += below.y);
            }
        }
        let points = || self.series.iter().flat_map(|series| &series.points);
        let mut x = Scale::new(&self.x, points().map(|point| point.x), 0.0);
        let y = Scale::new(&self.y, points().flat_map(|point| [point.y, point.y + point.error]), 0.04);
        x.ticks.iter_mut().for_each(|tick| tick.1 = shortened(&tick.1));
        let named = Vec::from_iter(self.series.iter().filter(|series| !series.name.is_empty()));
        let legend = if named.is_empty() { 0 } else { 32 + width_of(named.iter().map(|series| &series.name)) };
        let rows = (x.ticks.len() * (8 + 9 * self.series.len().max(2))) as u32;
        let height = if self.style == Style::Bars { 60 + rows.max(20 * named.len() as u32) } else { HEIGHT };
        let mut text = String::new();
        let area = SVGBackend::with_string(&mut text, (WIDTH, height)).into_drawing_area();
        let (left, right) = area.split_horizontally(WIDTH - legend);
        self.draw(&left, x, y).and_then(|()| draw_legend(&right, &named)).expect("a string takes it");
        drop((area, left, right));
        text
    }

    fn draw(&self, area: &Area, mut x: Scale, y: Scale) -> Drawn {
        let shown = |series: &Series| {
            let points = series.points.iter().filter(|point| x.can_show(point.x) && y.can_show(point.y));
            (Vec::from_iter(points.copied()), series.colour())
        };
        let (all, floor) = (Vec::from_iter(self.series.iter().map(shown)), y.range.start.max(0.0));
        let (across, up) = if self.style == Style::Bars {
            x.range = -x.range.end..-x.range.start;
            x.ticks.iter_mut().for_each(|tick| tick.0 = -tick.0);
            (y, x)
        } else {
            (x, y)
        };
        let beside = width_of(up.ticks.iter().map(|tick| &tick.1)) + if up.title.is_empty() { 14 } else { 34 };
        let titles = [&across, &up].map(|scale| printable(&scale.title));
        let mut plot = (ChartBuilder::on(area).margin(8).margin_right(20))
            .x_label_area_size(44)
            .y_label_area_size(beside)
            .build_cartesian_2d(across, up)?;
        let mut mesh = plot.configure_mesh();
        if self.style == Style::Bars {
            mesh.disable_y_mesh()
        } else {
            mesh.disable_x_mesh()
        };
        mesh.x_desc(&titles[0]).y_desc(&titles[1]).label_style(FONT.into_font().color(&INK));
        mesh.bold_line_style(RGBColor(0xe4, 0xe4, 0xe4)).axis_style(RGBColor(0x88, 0x88, 0x88)).draw()?;
        for (index, (points, colour)) in all.iter().enumerate().rev() {
            let places = points.iter().map(|point| (point.x, point.y));
            match self.style {
                Style::Stack => drop(plot.draw_series(AreaSeries::new(places, floor, colour.filled()))?),
                Style::Bars => draw_bars(&mut plot, points, (index, all.len()), floor, *colour)?,
                Style::Lines | Style::Dots => drop(plot.draw_series(LineSeries::new(places, colour.stroke_width(2)))?),
            }
            for &Point { x, y, error } in points.iter().filter(|_| self.style == Style::Dots) {
                plot.draw_series([Circle::new((x, y), 3, colour.filled())])?;
                plot.draw_series((error > 0.0).then(|| ErrorBar::new_vertical(x, y - error, y, y + error, colour, 7)))?;
            }
        }
        Ok(())
    }
}

fn draw_bars(plot: &mut Plot, points: &[Point], (index, count): (usize, usize), floor: f64, colour: RGBColor) -> Drawn {
    let thickness = 0.76 / count as f64;
    for &Point { x, y, error } in points {
        let top = -x + 0.38 - thickness * index as f64;
        plot.draw_series([Rectangle::new([(floor, top), (y, top - thickness)], colour.filled())])?;
        let ends = [y - error, y + error].map(|end| (end, top - thickness / 2.0));
        plot.draw_series((error > 0.0).then(|| PathElement::new(ends, INK)))?;
    }
    Ok(())
}

fn draw_legend(area: &Area, named: &[&Series]) -> Drawn {
    for (series, top) in named.iter().zip((10..).step_by(20)) {
        area.draw(&Rectangle::new([(0, top), (11, top + 11)], series.colour().filled()))?;
        area.draw_text(&shortened(&series.name), &FONT.into_font().color(&INK), (17, top + 1))?;
    }
    Ok(())
}
