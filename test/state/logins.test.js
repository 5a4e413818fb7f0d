// The files that hold logins.
import { readFileSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { loggedIn, loginFile, loginFolder } from "../support/login.js";
import { shareSetup } from "../support/setup.js";
import { gateway, write } from "../support/world.js";

test("a rotated token that cannot be written is used anyway and stored later", async () => {
  const { server, bay, client } = await loggedIn();
  const [folder, file] = [loginFolder(bay), loginFile(bay)];
  rmSync(folder, { recursive: true });
  write(folder, "in the way");
  for (let round = 0; round < 2; round++) {
    await server.expire();
    expect(await client.ask("s__read")).toBe("read");
  }
  rmSync(folder);
  await bay.close();
  expect(readFileSync(file, "utf8")).toContain(server.issued.at(-1));
});

describe("a damaged login file", () => {
  shareSetup(async () => {
    const { bay } = await loggedIn();
    await bay.close();
    const file = write(loginFile(bay), '{"version":1,"tokens":{"access":"half-a-tok');
    const next = await gateway(undefined, { home: bay.home });
    const { message } = (await (await next.connect("modern")).call("s__read")).error;
    const answers = {
      login: (await next.post("login", { server: "s" })).body,
      logout: (await next.post("logout", { server: "s" })).body,
    };
    return { file, message, answers };
  });

  test("is named in a call's error", ({ file, message }) => {
    expect(message).toContain(file);
  });

  test("is not quoted in that error", ({ message }) => {
    expect(message).not.toContain("half-a-tok");
  });

  test.for(["login", "logout"])("makes %s fail", (action, { answers }) => {
    expect(answers[action]).toMatchObject({ code: "storage_failed" });
  });

  test("is left as it is", ({ file }) => {
    expect(readFileSync(file, "utf8")).toContain("half-a-tok");
  });
});
