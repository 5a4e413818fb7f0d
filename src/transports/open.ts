import type { Logger } from "pino";
import type { Settings } from "../config/settings.js";
import type { MemoryBudget } from "../util/memory-budget.js";
import { SseTransport } from "./http/sse.js";
import { StreamableTransport } from "./http/streamable.js";
import { LocalTransport } from "./in-process/transport.js";
import type { Dialer } from "./network/dialer.js";
import type { Logins } from "./oauth/logins.js";
import { entryLog } from "./server-log.js";
import type { Processes } from "./stdio/processes.js";
import { StdioTransport } from "./stdio/stdio.js";
import type { OpenTransport } from "./transport.js";

/** Hands each kind of transport the parts that it uses. */
export function transportOpener(parts: {
  settings: Settings;
  log: Logger;
  budget: MemoryBudget;
  processes: Processes;
  dialer: Dialer;
  logins: Logins;
}): OpenTransport {
  const { settings, budget, processes, dialer, logins } = parts;
  return async (kind, entry, serverLog) => {
    const { launch } = entry;
    await processes.leftoversEnded(launch.transport === "stdio" ? launch : undefined);
    if (launch.transport === "stdio") {
      const log = entryLog(parts.log, entry);
      const runner = await processes.runnerOf(launch);
      return (receiver) => new StdioTransport(launch, receiver, serverLog, runner, budget, settings, log);
    }
    if (launch.transport === "local") {
      const channel = await launch.open();
      return (receiver) => new LocalTransport(channel, receiver, entryLog(parts.log, entry), launch.opened++ * 2 ** 32);
    }
    const remote = await dialer.remote({ ...entry, launch }, logins.of(entry));
    return (receiver) =>
      kind === "sse" ? new SseTransport(remote, receiver) : new StreamableTransport(remote, receiver);
  };
}
