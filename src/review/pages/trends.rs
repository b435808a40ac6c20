//! The charts.

use askama::Template;
use http::{Response, StatusCode};

use super::context::{Frame, PageContext, html, query};
use crate::{
    gate::ReviewError,
    review::{
        readiness::{NO_TOOL, ToolReport},
        stats::{self, Count, Day, Stats},
    },
};

#[derive(Template)]
#[template(path = "stats.html")]
struct TrendsPage {
    frame: Frame,
    stats: Stats,
}

impl TrendsPage {
    /// The class, top and height of each part of a day's bar, in hundredths of the chart.
    fn bars(&self, day: &Day) -> Vec<(&'static str, f64, f64)> {
        let most = self.stats.days.iter().map(Day::stopped).max().unwrap_or_default().max(1);
        let mut top = 100.0;
        let mut bars = Vec::new();
        for (class, count) in [("rejected", day.reject), ("escalated", day.escalate), ("shadow", day.shadow)]
        {
            if count > 0 {
                let height = (count as f64 * 97.0 / most as f64).max(1.0);
                top -= height;
                bars.push((class, top, height));
            }
        }
        bars
    }

    fn counts(&self) -> [(&'static str, &[Count]); 2] {
        [("tool", &self.stats.tools), ("finding", &self.stats.findings)]
    }

    fn would_stop(&self) -> usize {
        self.stats.days.iter().map(|day| day.shadow).sum()
    }
}

/// The link to the stops of a tool or a finding.
fn stops_of(name: &str) -> String {
    query([("page", "decisions"), ("effect", "stopped"), ("q", if name == NO_TOOL { "" } else { name })])
}

pub(super) async fn show(context: &PageContext<'_>) -> Result<Response<String>, ReviewError> {
    Ok(html(
        StatusCode::OK,
        &TrendsPage { frame: context.frame("stats"), stats: stats::gather(context.gate).await? },
    ))
}
