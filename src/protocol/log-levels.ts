import { Fault } from "../util/fault.js";
import type { Json } from "./json/json.js";

/** MCP's log levels, least severe first. The code handles a level as its index here. */
export const LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

export function readLevel(level: Json | undefined): number {
  const index = LEVELS.indexOf(level?.string ?? "");
  if (index < 0) throw new Fault("invalid_params", `the log level must be one of ${LEVELS.join(", ")}`);
  return index;
}

/** Whether a log message is at least as severe as `level`. A message of an unknown level counts as such. */
export function meetsLevel(message: Json, level: number): boolean {
  const own = LEVELS.indexOf(message.get("level")?.string ?? "");
  return own < 0 || own >= level;
}
