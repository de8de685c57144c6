#!/bin/sh
echo "checking infra"
