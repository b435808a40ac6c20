name: git
version: 1.0.0
description: Keeps an agent from losing work or repeating a failed git command.
author: tower-receipts
rules: [GIT-01, GIT-02, GIT-03, GIT-04, GIT-05, GIT-06, GIT-07, GIT-08, GIT-09, GIT-10]
