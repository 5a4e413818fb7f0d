import { expect, test } from "vitest";
import { CLIENTS } from "../../../src/cli/clients/clients.ts";
import { globalFile, write } from "../../support/world.js";
import { userHome } from "./home.js";

const VSCODE = ".config/Code/User/mcp.json";

test("VS Code's sandbox moves in with the file's deny rules, and goes back as it is then", async () => {
  const network = { allowedDomains: ["example.com"] };
  const filesystem = { denyRead: ["${userHome}/.ssh"] };
  const box = { type: "stdio", command: "x", sandboxEnabled: true, sandbox: { network } };
  const user = userHome({ [VSCODE]: { servers: { box }, sandbox: { filesystem } } });
  expect(await user.run("import vscode --move --yes")).toMatchObject({ code: 0 });
  const moved = user.globalServers().box;
  expect(moved).toMatchObject({ sandboxEnabled: true, sandbox: { network, filesystem } });
  expect(user.read(VSCODE).servers).toEqual({
    patchbay: expect.objectContaining({ args: expect.not.arrayContaining(["--without"]) }),
  });

  write(globalFile(user.home), { box: { ...moved, sandbox: { filesystem, network: { allowedDomains: [] } } } });
  expect(await user.run("uninstall vscode --yes")).toMatchObject({ code: 0 });
  expect(user.read(VSCODE)).toEqual({
    servers: { box: { ...box, sandbox: { network: { allowedDomains: [] } } } },
    sandbox: { filesystem },
  });
});

test.for([
  [{ filesystem: { denyWrite: ["**/*.pem"] } }, expect.stringContaining("the glob **/*.pem")],
  [{ network: { allowedDomains: ["*"] } }, expect.stringContaining("not a host")],
  [{ filesystem: { allowWrite: ["out/**"], denyRead: ["**/*.pem"] } }, undefined],
  [{ network: { allowedDomains: ["${env:API_HOST}"] } }, undefined],
])("a server with the sandbox %j stays in VS Code only if it could not start here", ([sandbox, obstacle]) => {
  expect(CLIENTS.vscode.import({ command: "x", sandboxEnabled: true, sandbox }).obstacle).toEqual(obstacle);
});

test.for(Object.keys(CLIENTS).filter((client) => client !== "vscode"))("%s cannot take a sandbox back", (client) => {
  expect(CLIENTS[client].export({ command: "x", sandbox: {} }).lost).toEqual(["sandbox"]);
});
