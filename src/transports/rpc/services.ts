import type { Logger } from "pino";
import type { Settings } from "../../config/settings.js";
import type { Logins } from "../oauth/logins.js";
import type { Processes } from "../stdio/processes.js";
import type { OpenTransport } from "../transport.js";

export interface Services {
  settings: Settings;
  log: Logger;
  processes: Processes;
  logins: Logins;
  openTransport: OpenTransport;
}
