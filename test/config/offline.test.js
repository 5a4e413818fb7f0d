import { expect, test } from "vitest";
import { readEntry } from "../support/config.js";

test("a launcher is told to stay offline, as it would be in the agent's shell", () => {
  const env = { UV_OFFLINE: "1", npm_config_offline: "true", PIP_NO_INDEX: "1" };
  expect(readEntry({ command: "uvx" }, { env }).launch.launcher).toMatchObject(env);
});

test("npm is told where its global packages and settings are, as it would be in the agent's shell", () => {
  const env = { NPM_CONFIG_PREFIX: "/home/me/.npm-global", npm_config_globalconfig: "/etc/npmrc" };
  expect(readEntry({ command: "npx" }, { env }).launch.launcher).toMatchObject(env);
});
