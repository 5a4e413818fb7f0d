import { CALL_ROUTES } from "./calls.js";
import { LOGIN_ROUTES } from "./login.js";
import { MOUNT_ROUTES } from "./mounts.js";
import { SESSION_ROUTES } from "./sessions.js";
import { TRUST_ROUTES } from "./trust.js";
import { WATCHING_ROUTES } from "./watching.js";

export const ROUTES = [
  ...MOUNT_ROUTES,
  ...SESSION_ROUTES,
  ...TRUST_ROUTES,
  ...LOGIN_ROUTES,
  ...CALL_ROUTES,
  ...WATCHING_ROUTES,
];
