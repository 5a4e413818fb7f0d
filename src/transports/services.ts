import type { LookupFunction } from "node:net";
import type { Logger } from "pino";
import type { Settings } from "../config/settings.js";
import type { Logins } from "./oauth/logins.js";
import type { Processes } from "./stdio/processes.js";

export interface Services {
  settings: Settings;
  log: Logger;
  processes: Processes;
  logins: Logins;
  pauses: Map<string, number>;
  lookup?: LookupFunction;
}
