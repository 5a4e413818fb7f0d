import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { CallEvent } from "../mounts/calls/call.js";

/** Uploads name their servers freely, so past this many names the rest share one label. */
const MAX_SERVERS = 100;
const BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600];

export interface Gauges {
  sessions: number;
  activeSessions: number;
  processes: number;
}

export interface Metrics {
  registry: Registry;
  restart(server: string): void;
  call(event: CallEvent): void;
}

export function createMetrics(readGauges: () => Gauges): Metrics {
  const registry = new Registry();
  const described = (name: string, help: string, label?: string) => ({
    name: `patchbay_${name}`,
    help,
    labelNames: label ? [label] : [],
    registers: [registry],
  });
  const tallies = new Map<string, { label: { server: string }; calls: number; errors: number; restarts: number }>();
  const tallyOf = (name: string) => {
    const key = tallies.has(name) || tallies.size < MAX_SERVERS ? name.slice(0, 100) : "(other)";
    if (!tallies.has(key))
      tallies.set(key, { label: { server: key.replace(/\p{C}/gu, "\uFFFD") }, calls: 0, errors: 0, restarts: 0 });
    return tallies.get(key)!;
  };
  // The counts are handed over when they are read: `Counter.inc` in each call costs a fifth of the small calls a second.
  const counter = (name: string, help: string, field: "calls" | "errors" | "restarts") =>
    new Counter({
      ...described(name, help, "server"),
      collect() {
        this.reset();
        for (const tally of tallies.values()) this.inc(tally.label, tally[field]);
      },
    });
  const gauge = (name: string, help: string, read: () => number) =>
    new Gauge({
      ...described(name, help),
      collect() {
        this.set(read());
      },
    });

  counter("calls_total", "Calls, reads, prompts and completions relayed", "calls");
  counter("call_errors_total", "Those that failed, were cancelled or gave a tool error", "errors");
  counter("restarts_total", "Starts of a server after it had failed or been restarted by hand", "restarts");
  gauge("sessions", "Sessions, idle ones included", () => readGauges().sessions);
  gauge("sessions_active", "Sessions that hold their mounts", () => readGauges().activeSessions);
  gauge("processes", "Live server processes", () => readGauges().processes);
  gauge("resident_memory_bytes", "The daemon's resident memory", () => process.memoryUsage.rss());
  const duration = new Histogram({
    ...described("call_duration_seconds", "From a call's routing to its end", "server"),
    buckets: BUCKETS,
  });

  return {
    registry,
    restart: (server) => void tallyOf(server).restarts++,
    call({ server, ms, outcome }) {
      const tally = tallyOf(server);
      tally.calls++;
      if (outcome !== "ok") tally.errors++;
      duration.observe(tally.label, ms / 1000);
    },
  };
}
