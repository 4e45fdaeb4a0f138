//! The report for a terminal.

use std::fmt;

use super::Report;

/// With at most three decimals, and no zeros at the end.
fn number(value: f64) -> String {
    format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "Latency estimate. It models {}, with guessed parameters.", self.models)?;
        writeln!(out, "  Kernel cycles  {}", number(self.kernel_cycles))?;
        writeln!(out, "  Kernel time    {:.3} us", self.kernel_time_us)?;
        writeln!(out, "  Bottleneck     {}, on core {}", self.bottleneck, self.critical_core)?;

        writeln!(out, "\n{:>6}{:>14}{:>14}{:>14}{:>14}", "Core", "Compute", "Memory", "Comm", "Total")?;
        for row in &self.per_core {
            let [compute, memory, comm, total] =
                [row.compute_cycles, row.memory_cycles, row.comm_cycles, row.total_cycles].map(number);
            writeln!(out, "{:>6} {compute:>13} {memory:>13} {comm:>13} {total:>13}", row.core_id)?;
        }

        let (chip, core) = (&self.chip_roofline, &self.core_roofline);
        writeln!(out, "\nRoofline of the chip, for the {} unit", chip.dominant_unit)?;
        writeln!(out, "  AI                     {:.2} flops a byte", chip.roofline.intensity)?;
        writeln!(out, "  attainment             {}", percent(chip.roofline.attainment))?;
        writeln!(out, "  compute_throughput     {}", percent(chip.roofline.compute_throughput))?;
        writeln!(out, "  dram_throughput        {}", percent(chip.roofline.dram_throughput))?;
        writeln!(out, "  mean_core_active_frac  {}", percent(chip.mean_core_active_frac))?;
        let coverage = percent(chip.grid_coverage);
        writeln!(
            out,
            "  grid_coverage          {coverage} ({} of {} cores)",
            chip.cores_active, chip.num_cores
        )?;

        writeln!(out, "\nRoofline of core {}, at {} GB/s", self.critical_core, number(core.peak_bw_gb_s))?;
        writeln!(
            out,
            "  {:<10}{:>10}{:>10}{:>10}{:>10}{:>12}",
            "Unit", "AI", "Ridge", "Gflop/s", "Ceiling", "Attainment"
        )?;
        for (name, unit) in [("systolic", &core.units.systolic), ("simd", &core.units.simd)] {
            write!(out, "  {name:<10}")?;
            for value in [unit.intensity, unit.ridge, unit.achieved_gflops, unit.ceiling_gflops] {
                write!(out, " {value:>9.2}")?;
            }
            let mark = if name == core.core_dominant_unit { "  dominant" } else { "" };
            writeln!(out, "{:>12}{mark}", percent(unit.attainment))?;
        }

        if let Some(trace) = &self.critical_core_trace {
            writeln!(out, "\nOps of core {} that take time", self.critical_core)?;
            for event in trace {
                writeln!(out, "  {:<26}{:<24}{}", event.op_type, event.category, event.cycles)?;
            }
        }
        Ok(())
    }
}
