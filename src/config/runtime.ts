import type { Logger } from "pino";
import type { Clock } from "../util/clock.js";
import type { Settings } from "./settings.js";

/** What nearly every long-lived part uses. Nothing that has behaviour of its own belongs here. */
export interface Runtime {
  readonly settings: Settings;
  readonly log: Logger;
  readonly clock: Clock;
}
