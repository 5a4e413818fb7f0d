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
  const labels = new Map<string, { server: string }>();
  const labelOf = (name: string) => {
    const key = labels.has(name) || labels.size < MAX_SERVERS ? name : "(other)";
    if (!labels.has(key)) {
      labels.set(key, { server: key.slice(0, 100).replace(/\p{C}/gu, "\uFFFD") });
      for (const each of [calls, errors, restarts]) each.inc(labels.get(key)!, 0);
    }
    return labels.get(key)!;
  };
  const counter = (name: string, help: string) => new Counter(described(name, help, "server"));
  const gauge = (name: string, help: string, read: () => number) =>
    new Gauge({
      ...described(name, help),
      collect() {
        this.set(read());
      },
    });

  const calls = counter("calls_total", "Calls, reads, prompts and completions relayed");
  const errors = counter("call_errors_total", "Those that failed, were cancelled or gave a tool error");
  const restarts = counter("restarts_total", "Starts of a server after it had failed or been restarted by hand");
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
    restart: (server) => restarts.inc(labelOf(server)),
    call({ server, ms, outcome }) {
      const label = labelOf(server);
      calls.inc(label);
      if (outcome !== "ok") errors.inc(label);
      duration.observe(label, ms / 1000);
    },
  };
}
