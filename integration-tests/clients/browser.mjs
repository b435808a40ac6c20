import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const installed = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM ?? installed.find(existsSync) });
